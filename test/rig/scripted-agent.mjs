// An ACP agent that follows FOLDER/script.json, and keeps its own books there: scripted-agent.mjs FOLDER
// It speaks raw JSON-RPC, so that it can break the rules as real agents do.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { booksIn } from "./books.mjs";
import { replayOf } from "./replay-styles.mjs";
import { runSteps } from "./steps.mjs";
import { openTransport } from "./transport.mjs";
import { toV2, v2Turn } from "./v2.mjs";

const books = booksIn(process.argv[2]);
const script = () => JSON.parse(books.text("script.json"));
const sessions = new Map();
const awaited = new Map();
let lastId = 0;
let loggedIn = false;

let isV2 = false;
const transport = await openTransport(books, script, receive);

function send(message) {
  transport.send({ jsonrpc: "2.0", ...(isV2 ? toV2(message) : message) });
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
  initialize({ protocolVersion: asked }) {
    const protocolVersion = script().protocolVersion ?? Math.min(asked, script().newestProtocol ?? 2);
    isV2 = protocolVersion === 2;
    const method = { name: "API key" };
    const { actions, provesActions, name = "scripted" } = script();
    const meta = actions && { _meta: { "acp-retry": { version: 1, actions, provesActions } } };
    if (isV2) {
      const authMethods = [{ ...method, methodId: "api-key", type: "agent" }];
      const capabilities = { session: { mcp: { stdio: {} } }, ...meta };
      return { protocolVersion, info: { name, version: "1" }, capabilities, authMethods };
    }
    const agentCapabilities = { ...(script().capabilities ?? { loadSession: true }), ...meta };
    return {
      protocolVersion,
      agentInfo: { name, version: "1" },
      agentCapabilities,
      authMethods: [{ ...method, id: "api-key" }],
    };
  },
  "auth/login": () => methods.authenticate(),
  authenticate() {
    loggedIn = true;
  },
  "session/new"() {
    if (script().needsLogin && !loggedIn) return fail(-32000, "Authentication required");
    if (sessions.size >= script().mostSessions) return fail(-32603, "Too many sessions");
    const session = openSession(randomUUID());
    const banner = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: script().banner } };
    if (script().banner) setImmediate(session.update, banner);
    if (script().earlyUpdate) session.update(script().earlyUpdate);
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
  async "session/resume"({ sessionId, replayFrom }) {
    const state = replayFrom ? await methods["session/load"]({ sessionId }) : stateOf(openSession(sessionId));
    const { update } = sessions.get(sessionId);
    if (replayFrom && !script().omitsReplayComplete) update({ sessionUpdate: "replay_complete" });
    if (isV2) update({ sessionUpdate: "state_update", state: "idle", stopReason: "end_turn" });
    return state;
  },
  "session/close": ({ sessionId }) => void sessions.delete(sessionId),
  "session/set_mode"({ sessionId, modeId }) {
    sessions.get(sessionId).mode = modeId;
  },
  "session/set_config_option"({ sessionId, configId, value }) {
    const session = Object.assign(sessions.get(sessionId), { [configId]: value });
    return { configOptions: stateOf(session).configOptions };
  },
  "session/cancel": ({ sessionId }) => sessions.get(sessionId)?.cancel?.(),
  async "session/prompt"({ sessionId, prompt }, id) {
    const session = sessions.get(sessionId);
    const text = prompt.map((block) => block.text ?? "").join("");
    // A follow-up has a preface, and the agent does what its last block asks.
    const name = (prompt.at(-1).text ?? "").slice(0, 100);
    if (session === undefined) return fail(-32602, "No such session");
    if (session.busy) books.add("overlaps", name);
    if (session.busy) return fail(-32603, "Busy");
    session.busy = true;
    const cancelled = new Promise((resolve) => Object.assign(session, { cancel: resolve }));
    try {
      const steps = stepsFor(name, script().turn ?? ["save", "act", "say"]);
      const turn = {
        ...base,
        session,
        name,
        text,
        cancelled,
        toolId: `call-${name}${script().freshToolIds ? `-${randomUUID()}` : ""}`,
      };
      return await (isV2 ? v2Turn(steps, turn, id) : runSteps(steps, turn));
    } finally {
      session.busy = false;
    }
  },
};

async function handle({ id, method, params }) {
  try {
    if (method !== "session/prompt") await runSteps(stepsFor(method), { ...base, name: method });
    const result = await (methods[method] ?? (() => fail(-32601, "Method not found")))(params, id);
    if (id !== undefined && result !== "sent") send({ id, result: result ?? {} });
  } catch (error) {
    if (error instanceof Error) throw error;
    if (id !== undefined) send({ id, error });
  }
}

books.add("pids", process.pid);
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

function receive(message) {
  const { length } = JSON.stringify(message);
  books.add("received", length > 100_000 ? { method: message.method, length } : message);
  if (message.method === undefined) awaited.get(message.id)?.(message);
  else void handle(message);
}

transport.start();
