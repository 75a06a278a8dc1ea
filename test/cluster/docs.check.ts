// Runs every sample on Postgres and Temporal in docs/production.md as it stands, in a project of its own.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Client, Connection } from "@temporalio/client";
import { launch } from "../../examples/cluster/processes.mjs";
import { openOutbox } from "../../src/index.js";
import { clusterSamples } from "../docs/pages.js";
import { query } from "../postgres/cluster.js";
import { until } from "../rig/rig.js";
import { NO_POSTGRES, postgresBin, startPostgres } from "../servers/postgres.mjs";
import { skipUnless } from "../servers/skip.mjs";
import { NO_TEMPORAL, startTemporal, temporalBin } from "../servers/temporal.mjs";
import { closersOf } from "../temporal/stage.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const skip = skipUnless(postgresBin, NO_POSTGRES) || skipUnless(temporalBin, NO_TEMPORAL);

function makeProject(folder) {
  mkdirSync(join(folder, "node_modules/.bin"), { recursive: true });
  symlinkSync(ROOT, join(folder, "node_modules/acp-retry"));
  symlinkSync(join(ROOT, "dist/cli/main.js"), join(folder, "node_modules/.bin/acp-retry"));
  for (const name of ["pg", "@temporalio", "@agentclientprotocol"])
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  for (const name of ["agent.mjs", "inbox.jsonl"]) cpSync(join(ROOT, "examples", name), join(folder, name));
}

test("the samples on Postgres and Temporal work together", { skip, timeout: 600_000 }, async (t) => {
  const blocks = new Set(clusterSamples().map(({ code }) => code));
  const take = (start) => {
    const block = [...blocks].find((code) => code.startsWith(start));
    assert.ok(blocks.delete(block), `no block starts with ${start}`);
    return block;
  };

  const closers = closersOf(t);
  const cwd = mkdtempSync(join(tmpdir(), "acp-retry-test-"));
  closers.push(() => rmSync(cwd, { recursive: true, force: true }));
  makeProject(cwd);
  const postgres = await startPostgres({ fsync: "off" });
  closers.push(postgres.stop);
  const temporal = await startTemporal();
  closers.push(temporal.stop);
  const env = {
    ...process.env,
    PATH: join(cwd, "node_modules/.bin") + delimiter + process.env.PATH,
    DATABASE_URL: postgres.url.replace(`:${postgres.password}`, ""),
    PGPASSFILE: join(cwd, ".pgpass"),
    TEMPORAL_ADDRESS: temporal.address,
    ACP_RETRY_TOKEN: "the token of this test",
    PORT: "0",
    XDG_STATE_HOME: join(cwd, "state"),
  };
  writeFileSync(env.PGPASSFILE, `*:*:*:*:${postgres.password}\n`, { mode: 0o600 });
  const run = (line) => promisify(execFile)("sh", ["-c", line], { cwd, env });
  const start = (line) => {
    const part = launch(line, "sh", ["-c", `exec ${line}`], { cwd, env });
    closers.push(() => part.stop());
    return part;
  };

  const app = take("// app.mjs");
  const [opening] = app.split("const db =");
  const closing = "await Promise.all([outbox.close(), client.connection.close()]);";
  writeFileSync(join(cwd, "app.mjs"), app);
  for (const name of ["workflows.mjs", "worker.mjs"]) writeFileSync(join(cwd, name), take(`// ${name}`));
  writeFileSync(join(cwd, "resolve.mjs"), opening + take("// resolve.mjs") + closing);

  await run(take("ACP_RETRY_DB="));
  assert.deepEqual(await query(postgres.url, "SELECT DISTINCT state FROM acp_retry.prompts"), [
    { state: "completed" },
  ]);
  // An outbox belongs to one agent, so the samples on Temporal get a new one, and no memory of the first.
  await query(postgres.url, "DROP SCHEMA acp_retry CASCADE");
  env.XDG_STATE_HOME = process.env.XDG_STATE_HOME;

  const host = start(take("acp-retry serve"));
  const address = () => /ws:\/\/[\d.]+:\d+/.exec(host.stderr())?.[0];
  await until("the host", address);
  env.AGENT_HOSTS = address();
  const outbox = await openOutbox({ db: postgres.url });
  closers.push(() => outbox.close());
  // Nothing dispatches these two, so the worker must find them when it starts.
  await outbox.send({ key: "ticket-4712", conversation: "bob", prompt: "crash" });
  await outbox.send({ key: "ticket-4713", conversation: "bob", prompt: "Write to Bob" });
  const worker = start("node worker.mjs");
  assert.equal((await outbox.settled("ticket-4712")).state, "interrupted");

  await query(postgres.url, "CREATE TABLE refunds (id integer PRIMARY KEY)");
  assert.equal((await run("node app.mjs")).stdout, "completed Done: Refund order 4711\n");

  const connection = await Connection.connect({ address: temporal.address });
  closers.push(() => connection.close());
  await outbox.send({ key: "step", prompt: "Refund order 4720" });
  const own = { taskQueue: "agents", workflowId: "refund", args: ["step"] };
  assert.equal(await new Client({ connection }).workflow.execute("refundWorkflow", own), "refunded");

  await run("node resolve.mjs");
  await until("the next prompt", async () => (await outbox.get("ticket-4713")).state === "completed");
  assert.equal((await outbox.get("ticket-4712")).state, "cancelled");

  await worker.stop();
  assert.equal(worker.child.exitCode, 0, worker.stderr());
  assert.deepEqual([...blocks], [], "every block was run");
});
