// A general job queue in our place: graphile.mjs URL INBOX AGENT [ARG...]
// Each job is one turn on the official SDK, and a named queue for each conversation keeps its order. The answer is
// printed and not stored, and a job that a crash interrupts would simply run again.
import { spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { Logger, run, runMigrations } from "graphile-worker";
import pg from "pg";

const [connectionString, inbox, command, ...args] = process.argv.slice(2);
const entries = readFileSync(inbox, "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const pgPool = new pg.Pool({ connectionString, max: 10 }).on("error", console.error);
pgPool.on("connect", (connection) => connection.on("error", console.error));
const shared = { pgPool, logger: new Logger(() => () => {}) };

await runMigrations(shared);
const jobs = entries.map((payload) => ({ identifier: "turn", payload, queue_name: payload.conversation }));
await pgPool.query(
  `SELECT count(*) FROM graphile_worker.add_jobs(
     ARRAY(SELECT json_populate_recordset(NULL::graphile_worker.job_spec, $1)))`,
  [JSON.stringify(jobs)],
);

const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const texts = new Map();
await client({ name: "graphile" })
  .onNotification("session/update", ({ params: { sessionId, update } }) => {
    texts.set(sessionId, texts.get(sessionId) + update.content.text);
  })
  .connectWith(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
    await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION });
    const sessions = new Map();
    const turn = async ({ key, conversation, prompt }) => {
      if (!sessions.has(conversation))
        sessions.set(
          conversation,
          await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] }),
        );
      const { sessionId } = sessions.get(conversation);
      texts.set(sessionId, "");
      const { stopReason } = await agent.request("session/prompt", {
        sessionId,
        prompt: [{ type: "text", text: prompt }],
      });
      console.log(JSON.stringify({ key, stopReason, text: texts.get(sessionId) }));
    };
    let left = entries.length;
    const events = new EventEmitter();
    const done = new Promise((resolve) => events.on("job:complete", () => --left === 0 && resolve()));
    const concurrency = new Set(entries.map(({ conversation }) => conversation)).size;
    // Its default of 2 s would leave a worker asleep each time that it asks before its own last job is struck out.
    const runner = await run({
      ...shared,
      events,
      concurrency,
      pollInterval: 20,
      noHandleSignals: true,
      taskList: { turn },
    });
    await done;
    await runner.stop();
  });
child.stdin.end();
await pgPool.end();
