// A worker. Run as many as you like, on any machine that can reach Temporal, Postgres and the hosts.
import { Client } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { openActivities } from "acp-retry/temporal";

const { TEMPORAL_ADDRESS, DATABASE_URL, AGENT_HOSTS, WORKFLOW_BUNDLE } = process.env;

const connection = await NativeConnection.connect({ address: TEMPORAL_ADDRESS });
// The hosts' token comes from ACP_RETRY_TOKEN.
const { activities, close } = await openActivities({
  db: DATABASE_URL,
  connect: AGENT_HOSTS.split(" "),
  permissions: "approve-all",
  // Starts the workflow of a prompt whose application crashed between its commit and its dispatch.
  dispatch: { client: new Client({ connection }), taskQueue: "agents" },
});
const worker = await Worker.create({
  connection,
  taskQueue: "agents",
  workflowBundle: { codePath: WORKFLOW_BUNDLE },
  activities,
  // A cancel reaches an activity only in the answer to a heartbeat.
  maxHeartbeatThrottleInterval: "3 seconds",
});
console.log("ready");
// Until SIGINT or SIGTERM.
await worker.run();
await close();
await connection.close();
