// A worker with our activities and a plain one, so that each fault hits both at the same moment.
import { client, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { Context } from "@temporalio/activity";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { openActivities } from "acp-retry/temporal";
import { WebSocket } from "ws";
import { booksIn } from "../rig/books.mjs";

const { TEMPORAL_ADDRESS, DATABASE_URL, AGENT_HOSTS, WORKFLOW_BUNDLE, ACP_RETRY_TOKEN, BOOKS } = process.env;
const books = booksIn(BOOKS);

function noteTurn({ update }) {
  if (update.sessionUpdate === "tool_call")
    books.add("attended", { turn: update.toolCallId, worker: process.pid });
}

async function plainPrompt(host, knownSession, key) {
  const context = Context.current();
  const heart = setInterval(() => context.heartbeat(), 500);
  const headers = { Authorization: `Bearer ${ACP_RETRY_TOKEN}` };
  try {
    return await client({ name: "plain" })
      .onNotification("session/update", ({ params }) => noteTurn(params))
      .onRequest("session/request_permission", () => ({ outcome: { outcome: "selected", optionId: "yes" } }))
      .connectWith(createWebSocketStream(host, { headers, WebSocket }), async (peer) => {
        await peer.request("initialize", { protocolVersion: PROTOCOL_VERSION });
        const place = { cwd: BOOKS, mcpServers: [] };
        const sessionId = knownSession ?? (await peer.request("session/new", place)).sessionId;
        if (knownSession !== null) await peer.request("session/resume", { ...place, sessionId });
        const { stopReason } = await peer.request("session/prompt", {
          sessionId,
          prompt: [{ type: "text", text: key }],
        });
        if (stopReason !== "end_turn") throw new Error(stopReason);
        return sessionId;
      });
  } finally {
    clearInterval(heart);
  }
}

Runtime.install({ logger: new DefaultLogger("WARN") });
const { activities, close } = await openActivities({
  db: DATABASE_URL,
  connect: AGENT_HOSTS.split(" "),
  permissions: "approve-all",
  onUpdate: noteTurn,
  onWarning: (message) => books.add("warnings", { worker: process.pid, message }),
});
const connection = await NativeConnection.connect({ address: TEMPORAL_ADDRESS });
const worker = await Worker.create({
  connection,
  taskQueue: "agents",
  workflowBundle: { codePath: WORKFLOW_BUNDLE },
  activities: { ...activities, plainPrompt },
  maxHeartbeatThrottleInterval: "3 seconds",
  stickyQueueScheduleToStartTimeout: process.env.STICKY_TIMEOUT ?? "10 seconds",
});
console.log("ready");
await worker.run();
await close();
await connection.close();
