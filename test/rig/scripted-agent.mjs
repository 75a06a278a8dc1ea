// An ACP v1 agent that follows FOLDER/script.json, and keeps its own books there: scripted-agent.mjs FOLDER
// It speaks raw JSON-RPC, so that it can break the rules as real agents do.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { booksIn } from "./books.mjs";
import { replayOf } from "./replay-styles.mjs";
import { runSteps } from "./steps.mjs";

const books = booksIn(process.argv[2]);
const script = () => JSON.parse(books.text("script.json"));
const sessions = new Map();
const awaited = new Map();
let lastId = 0;
let loggedIn = false;

function send(message) {
  process.stdout.write(`${script().banner ?? ""}${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

function request(method, params) {
  const id = lastId++;
  send({ id, method, params });
  return Object.assign(new Promise((resolve) => awaited.set(id, resolve)), { id });
}

function openSession(sessionId) {
  const update = (fields) => send({ method: "session/update", params: { sessionId, update: fields } });
  const session = { sessionId, update, mode: "ask", model: "small", fast: false, busy: false, kept: [] };
  sessions.set(sessionId, session);
  return session;
}

function stateOf({ mode, model, fast }) {
  const choices = ["small", "large"].map((value) => ({ value, name: value }));
  return {
    modes: { currentModeId: mode, availableModes: ["ask", "plan", "code"].map((id) => ({ id, name: id })) },
    configOptions: [
      { id: "model", name: "Model", type: "select", currentValue: model, options: choices },
      { id: "fast", name: "Fast", type: "boolean", currentValue: fast },
    ],
  };
}

/** The script lists, under a method or a prompt's text, the steps for its first call, its second, and so on. */
function stepsFor(name, otherwise = []) {
  books.add("calls", name);
  const { [name]: listed } = script();
  const nth = books.lines("calls").filter((call) => call === name).length - 1;
  return listed?.[nth] ?? (listed?.at(-1)?.includes("always") ? listed.at(-1) : otherwise);
}

const base = {
  books,
  send,
  request,
  stateOf,
  eof: new Promise((resolve) => process.stdin.on("end", resolve)),
};
const fail = (code, message) => Promise.reject({ code, message });

const methods = {
  initialize: () => ({
    protocolVersion: script().protocolVersion ?? 1,
    agentCapabilities: script().capabilities ?? { loadSession: true },
    authMethods: [{ id: "api-key", name: "API key" }],
  }),
  authenticate() {
    loggedIn = true;
  },
  "session/new"() {
    if (script().needsLogin && !loggedIn) return fail(-32000, "Authentication required");
    const session = openSession(randomUUID());
    if (!script().savesSessionLate) books.add(session.sessionId, { role: "none" });
    return { sessionId: session.sessionId, ...stateOf(session) };
  },
  "session/load"({ sessionId }) {
    if (script().needsLogin && !loggedIn) return fail(-32000, "Authentication required");
    if (!existsSync(books.path(sessionId))) return fail(script().unknownSession ?? -32002, "No such session");
    const session = openSession(sessionId);
    const updates = replayOf(books.lines(sessionId), script().replay);
    const { lateReplayMs } = script();
    if (lateReplayMs === undefined) for (const update of updates) session.update(update);
    else
      for (const [at, update] of updates.entries())
        setTimeout(session.update, lateReplayMs * (at + 1), update);
    return stateOf(session);
  },
  "session/resume": ({ sessionId }) => stateOf(openSession(sessionId)),
  "session/close": ({ sessionId }) => void sessions.delete(sessionId),
  "session/set_mode"({ sessionId, modeId }) {
    sessions.get(sessionId).mode = modeId;
  },
  "session/set_config_option"({ sessionId, configId, value }) {
    const session = Object.assign(sessions.get(sessionId), { [configId]: value });
    return { configOptions: stateOf(session).configOptions };
  },
  "session/cancel": ({ sessionId }) => sessions.get(sessionId)?.cancel?.(),
  async "session/prompt"({ sessionId, prompt }) {
    const session = sessions.get(sessionId);
    const text = prompt.map((block) => block.text ?? "").join("");
    const name = text.slice(0, 100);
    if (session === undefined) return fail(-32602, "No such session");
    if (session.busy) books.add("overlaps", name);
    if (session.busy) return fail(-32603, "Busy");
    session.busy = true;
    const cancelled = new Promise((resolve) => Object.assign(session, { cancel: resolve }));
    try {
      const steps = stepsFor(name, script().turn ?? ["save", "act", "say"]);
      return await runSteps(steps, { ...base, session, name, text, cancelled });
    } finally {
      session.busy = false;
    }
  },
};

async function handle({ id, method, params }) {
  try {
    if (method !== "session/prompt") await runSteps(stepsFor(method), { ...base, name: method });
    const result = await (methods[method] ?? (() => fail(-32601, "Method not found")))(params);
    if (id !== undefined) send({ id, result: result ?? {} });
  } catch (error) {
    if (error instanceof Error) throw error;
    if (id !== undefined) send({ id, error });
  }
}

books.add("pids", process.pid);
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});
createInterface({ input: process.stdin }).on("line", (line) => {
  const message = JSON.parse(line);
  books.add("received", line.length > 100_000 ? { method: message.method, length: line.length } : message);
  if (message.method === undefined) awaited.get(message.id)?.(message);
  else void handle(message);
});
