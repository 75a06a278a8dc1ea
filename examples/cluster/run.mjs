// A whole cluster on loopback: npm run example:cluster [-- INBOX]
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { openOutbox } from "acp-retry";
import { dispatch } from "acp-retry/temporal";
import { startPostgres } from "../../test/servers/postgres.mjs";
import { startTemporal } from "../../test/servers/temporal.mjs";
import { bundle, startHost, startWorker } from "./parts.mjs";
import { withCleanUp } from "./processes.mjs";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

await withCleanUp(async (later, signal) => {
  const inbox = readInbox(process.argv[2] ?? path("inbox.jsonl"));
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-cluster-"));
  later(() => rmSync(folder, { recursive: true, force: true }));

  const postgres = await startPostgres({}, { detached: true });
  later(postgres.stop);
  console.error(`Postgres is on 127.0.0.1:${postgres.port}`);
  const temporal = await startTemporal();
  later(temporal.stop);
  console.error(`Temporal is on ${temporal.address}`);

  const env = { ...process.env, ACP_RETRY_TOKEN: randomBytes(16).toString("hex") };
  const hosts = ["a", "b"].map((name) =>
    startHost({ ledger: join(folder, `ledger-${name}.db`), agent: [path("../agent.mjs")], env }),
  );
  later(() => Promise.all(hosts.map((host) => host.stop())));
  const addresses = await Promise.all(hosts.map((host) => host.ready));
  console.error(`Agents are served on ${addresses.join(" and ")}`);

  const workerEnv = {
    ...env,
    TEMPORAL_ADDRESS: temporal.address,
    DATABASE_URL: postgres.url,
    AGENT_HOSTS: addresses.join(" "),
    WORKFLOW_BUNDLE: await bundle(fileURLToPath(import.meta.resolve("acp-retry/temporal/workflow")), folder),
  };
  const workers = [1, 2, 3].map(() => startWorker(path("worker.mjs"), workerEnv));
  later(() => Promise.all(workers.map((worker) => worker.stop())));
  await Promise.all(workers.map((worker) => worker.ready));
  console.error("Three workers are running");

  // This is all that an application does: store, dispatch, and read the results.
  const outbox = await openOutbox({ db: postgres.url });
  later(() => outbox.close());
  const connection = await Connection.connect({ address: temporal.address });
  later(() => connection.close());
  const records = [];
  for (const entry of inbox) records.push(await outbox.send(entry));
  await dispatch(new Client({ connection }), records, { taskQueue: "agents" });

  let completed = 0;
  for (const { key } of records) {
    const record = await outbox.settled(key, signal);
    console.log(JSON.stringify(record));
    if (record.state === "completed") completed++;
  }
  console.error(`${completed} of ${records.length} completed. Cleaning up.`);
  return completed === records.length ? 0 : 1;
});

function readInbox(file) {
  return readFileSync(file, "utf8")
    .split("\n")
    .flatMap((line, index) => {
      try {
        return line.trim() === "" ? [] : [JSON.parse(line)];
      } catch (error) {
        throw new Error(`${file}, line ${index + 1}: ${error.message}`);
      }
    });
}
