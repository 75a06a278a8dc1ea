// The keeper of a stdio MCP server. It asks acp-retry before each tool call, and records the answer in the files
// that keeper.sh describes. When the agent is gone, the server lives on until its open calls are answered.
// Usage, from relay.sh: node mcp-relay.mjs LIFELINE NAME PROGRAM [ARG...]
import { spawn } from "node:child_process";
import { openSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ask, NO_ANSWER, settings, spool, tell } from "./ask.mjs";

/** The exit code of a command that was stopped, which has no result. */
const CUT_SHORT = 143;
const STOP_MS = 2000;
const FRONT = 3;

const [lifeline, name, program, ...args] = process.argv.slice(2);
openSync(join(spool, "questions", `${lifeline}.alive`), "r+");
tell("relay", name);
const server = spawn(program, args);
/** The files of each call that the server has, by the call's id. */
const open = new Map();
let agentIsGone = false;

function parse(line) {
  try {
    return JSON.parse(line) ?? {};
  } catch {
    return {};
  }
}

function record(id, code, output = "") {
  const files = open.get(id);
  if (!open.delete(id)) return;
  try {
    writeFileSync(`${files}.out`, output.slice(-settings.outputBytes));
    writeFileSync(`${files}.code`, `${code}\n`);
  } catch {
    // The call then has no known result.
  }
  stopIfIdle();
}

function stopIfIdle() {
  if (!agentIsGone || open.size > 0) return;
  server.stdin.end();
  setTimeout(() => server.kill(), STOP_MS);
  setTimeout(() => server.kill("SIGKILL"), 2 * STOP_MS);
}

/** Gives the reason why the call may not go to the server, or null if it may. */
async function refusalOf({ id, params }) {
  const answer = await ask("mcp", name, lifeline, JSON.stringify(params));
  if (answer === null) return NO_ANSWER;
  const [first, ...message] = answer.split("\n");
  const [verdict, files] = first.split(" ");
  if (verdict === "refuse") return message.join("\n");
  if (verdict === "keep") {
    writeFileSync(join(spool, "calls", `${files}.pid`), `${process.pid}\n`);
    open.set(id, join(spool, "calls", files));
  }
  return null;
}

async function fromAgent(line) {
  const message = parse(line);
  if (message.method === "notifications/cancelled") record(message.params?.requestId, CUT_SHORT);
  const refusal = message.method === "tools/call" ? await refusalOf(message) : null;
  if (refusal === null) return server.stdin.write(`${line}\n`);
  const result = { isError: true, content: [{ type: "text", text: refusal }] };
  return process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id: message.id, result })}\n`);
}

function fromServer(line) {
  const { id, method, result, error } = open.size === 0 ? {} : parse(line);
  if (method === undefined && open.has(id)) {
    const texts = Array.isArray(result?.content) ? result.content.flatMap((block) => block?.text ?? []) : [];
    record(id, error || result?.isError ? 1 : 0, texts.join("\n") || JSON.stringify(error ?? result));
  }
  process.stdout.write(`${line}\n`);
}

for (const stream of [process.stdout, process.stderr, server.stdin]) stream.on("error", () => {});
// Not a pipe, which would stop reading once the agent has, and so block the server.
server.stderr.on("data", (chunk) => process.stderr.write(chunk));
createInterface({ input: server.stdout }).on("line", fromServer);
server.on("error", (error) => console.error(error.message));
server.on("close", (code) => {
  process.stdout.write("", () => {
    try {
      writeSync(FRONT, `${code ?? CUT_SHORT}\n`);
    } finally {
      process.exit();
    }
  });
});

try {
  for await (const line of createInterface({ input: process.stdin })) await fromAgent(line);
} finally {
  agentIsGone = true;
  stopIfIdle();
}
