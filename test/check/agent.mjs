// An agent that does what a check's prompt asks, with the flaws that it is given: agent.mjs FOLDER [FLAW...]
// With no flaw it keeps all three assumptions. "ledger" puts it behind `withLedger`.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { booksIn } from "../rig/books.mjs";
import { replayOf } from "../rig/replay-styles.mjs";
import { toV2 } from "../rig/v2.mjs";
import { openLine } from "./line.mjs";

const [folder, ...flaws] = process.argv.slice(2);
const books = booksIn(folder);
const has = (flaw) => flaws.includes(flaw);
const OPTIONS = ["allow_always", "allow_once", "reject_once"].map((kind) => ({
  optionId: kind,
  name: kind,
  kind,
}));
const awaited = new Map();
const cancels = new Map();
let isV2 = false;

books.add("pids", process.pid);
const write = await openLine(books, has, receive);
const send = (message) => write({ jsonrpc: "2.0", ...(isV2 ? toV2(message) : message) });
const update = (sessionId, fields) =>
  send({ method: "session/update", params: { sessionId, update: fields } });

function ask(sessionId, toolCall) {
  const id = randomUUID();
  send({ id, method: "session/request_permission", params: { sessionId, toolCall, options: OPTIONS } });
  return new Promise((resolve) => awaited.set(id, ({ result }) => resolve(result?.outcome.optionId)));
}

async function witnessed(call, act) {
  const id = randomUUID();
  send({ id, method: "_acp-retry/action", params: { ...call, input: call.title } });
  const ruling = new Promise((resolve) => awaited.set(id, ({ result }) => resolve(result.run)));
  if (!has("does-not-wait") && !(await ruling) && !has("ignores-refusal")) return;
  act();
  if (!has("no-result"))
    send({ method: "_acp-retry/action_result", params: { ...call, status: "completed" } });
}

async function work(sessionId, text) {
  const [, word, file] = /echo (\w+) >> (\S+)$/.exec(text);
  const save = () => books.add(sessionId, { role: "user", text });
  const cancelled = new Promise((resolve) => cancels.set(sessionId, () => resolve("cancel")));
  books.add("marks", word);
  if (has("hangs")) await new Promise(() => setInterval(() => {}, 60_000));
  if (!has("saves-late")) save();
  if (!has("idle")) {
    const toolCall = { toolCallId: word, title: `echo ${word}`, kind: "execute" };
    update(sessionId, { sessionUpdate: "tool_call", ...toolCall });
    const answer = has("never-asks")
      ? "allow_once"
      : await Promise.race([ask(sessionId, toolCall), cancelled]);
    books.add("answers", answer ?? "cancel");
    if (answer === "cancel" || answer === undefined) return "cancelled";
    const act = () => appendFileSync(file, `${word}\n`);
    if (answer === "allow_once" && has("actions")) await witnessed({ sessionId, ...toolCall }, act);
    else if (answer === "allow_once" || has("ignores-denial")) act();
    // As a model would take its time. It waits for the kill, unless the test says that none will come.
    if (word === "acted") while (!books.lines("marks").includes("go on")) await delay(10);
  }
  if (has("saves-late")) save();
  books.add(sessionId, { role: "agent", text: "Done." });
  update(sessionId, { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Done." } });
  return "end_turn";
}

function replay({ sessionId }) {
  if (!existsSync(books.path(sessionId))) throw { code: -32002, message: "No such session" };
  for (const fields of replayOf(books.lines(sessionId))) update(sessionId, fields);
  if (isV2) update(sessionId, { sessionUpdate: "replay_complete" });
  return {};
}

const methods = {
  initialize({ protocolVersion }) {
    isV2 = protocolVersion === 2;
    if (isV2)
      return { protocolVersion, info: { name: "drilled", version: "1" }, capabilities: { session: {} } };
    return {
      protocolVersion,
      agentCapabilities: {
        loadSession: true,
        _meta: { "acp-retry": { version: 1, actions: has("actions") } },
      },
    };
  },
  "session/new"({ cwd }) {
    const sessionId = randomUUID();
    books.add("folders", cwd);
    books.add(sessionId, { role: "none" });
    return { sessionId };
  },
  "session/load": replay,
  "session/resume": replay,
  "session/cancel": ({ sessionId }) => cancels.get(sessionId)?.(),
  async "session/prompt"({ sessionId, prompt: [{ text }], idempotencyKey: key }, id) {
    if (!isV2) return { stopReason: await work(sessionId, text) };
    if (has("acts-and-errs")) {
      appendFileSync(text.split(" ").at(-1), `${text.split(" ").at(-3)}\n`);
      throw { code: -32603, message: "Internal error" };
    }
    const keys = has("forgets-keys") ? `keys-${process.pid}` : "keys";
    const known = books.lines(keys).find((entry) => entry.key === key);
    if (known && !has("ignores-keys") && !has("ledger")) return { messageId: known.messageId };
    const messageId = randomUUID();
    books.add(keys, { key, messageId });
    update(sessionId, { sessionUpdate: "user_message", messageId, content: [{ type: "text", text }] });
    send({ id, result: { messageId } });
    update(sessionId, { sessionUpdate: "state_update", state: "running" });
    const stopReason = await work(sessionId, text);
    update(sessionId, { sessionUpdate: "state_update", state: "idle", stopReason });
  },
};

async function receive(message) {
  const { id, method, params } = message;
  if (method === undefined) return awaited.get(id)?.(message);
  try {
    if (!(method in methods)) throw { code: -32601, message: "Method not found" };
    const result = await methods[method](params, id);
    if (id !== undefined && result !== undefined) send({ id, result });
  } catch (error) {
    if (error instanceof Error) throw error;
    if (id !== undefined) send({ id, error });
  }
}
