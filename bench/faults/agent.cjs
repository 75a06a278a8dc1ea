// The benchmark's agent: agent.cjs CONTROL_SOCKET. It acts once for each prompt that it gets, and meets the faults
// that plan.json in the session's folder lists. It starts thousands of times, hence CommonJS and no dependency.
const fs = require("node:fs");
const net = require("node:net");
const { Tools } = require("./tools.cjs");

const OPTIONS = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
/** The model insists: a call that the witness refuses is made again, under a new id. */
const MOST_CALLS = 2;
const sessions = new Map();
const awaited = new Map();
let lastId = 0;
let linked = true;
let running = 0;
/** No message is handled while the benchmark carries out a fault, or the fault would miss its stage. */
let struck = Promise.resolve();

// The benchmark counts effects only once each agent has closed this, and no agent outlives the benchmark.
const control = net.connect(process.argv[2]);
control.on("error", () => {}).on("close", () => process.exit(1));

const add = (file, value) => fs.appendFileSync(file, `${JSON.stringify(value)}\n`);
const linesOf = (file) =>
  (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const chunk = (who, text) => ({ sessionUpdate: `${who}_message_chunk`, content: { type: "text", text } });

function send(message) {
  try {
    if (linked) fs.writeSync(1, `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  } catch (error) {
    if (error.code !== "EPIPE" && error.code !== "ECONNRESET") throw error;
  }
}

/** With nobody to hear it, a turn still runs to its end, unless it needs a permission. */
function unlink() {
  linked = false;
  for (const answer of awaited.values()) answer(null);
  if (running === 0) process.exit(0);
}

function closePipes() {
  process.stdin.destroy();
  for (const descriptor of [0, 1]) {
    fs.closeSync(descriptor);
    fs.openSync("/dev/null", "r+");
  }
  unlink();
}

function askPermission(params) {
  const id = lastId++;
  send({ id, method: "session/request_permission", params });
  return linked ? new Promise((resolve) => awaited.set(id, resolve)) : null;
}

async function strike({ kind, lagMs }) {
  if (kind === "agent-killed") process.kill(process.pid, "SIGKILL");
  if (kind === "error") throw { code: -32603, message: "Internal error" };
  control.write(kind);
  struck = new Promise((resolve) => control.once("data", resolve));
  if (String(await struck) === "close-pipes") closePipes();
  await new Promise((resolve) => setTimeout(resolve, lagMs));
}

/** A fault strikes once, the first time that its prompt reaches its stage. */
async function pass({ cwd, plan }, key, stage) {
  const { fault } = plan.prompts.find((prompt) => prompt.key === key);
  if (fault?.stage !== stage || linesOf(`${cwd}/faults`).includes(key)) return;
  add(`${cwd}/faults`, key);
  await strike(fault);
}

/** Each send that the outage fails is a line in a file that all the agents of a batch share. */
function askModel({ cwd, plan: { outage } }, key) {
  const [began = key === outage.beginsAt ? Date.now() : 0] = linesOf(`${cwd}/../outage`);
  if (Date.now() >= began + outage.ms) return;
  add(`${cwd}/../outage`, Date.now());
  const claim = { "acp-retry": { verdict: "safe-to-resend", transient: true } };
  throw {
    code: -32603,
    message: "Internal error",
    ...(outage.answer === "safe refusals" && { data: claim }),
  };
}

function sessionOf(sessionId, params) {
  const { cwd } = params;
  const plan = JSON.parse(fs.readFileSync(`${cwd}/plan.json`, "utf8"));
  const update = (fields) => send({ method: "session/update", params: { sessionId, update: fields } });
  return {
    sessionId,
    cwd,
    plan,
    update,
    tools: new Tools(sessionId, params),
    history: `${cwd}/${sessionId}`,
  };
}

/** Gives "made", "refused" by the witness, or the stop reason for a turn whose permission request was not granted. */
async function callTool(session, key) {
  const { sessionId, plan, update, tools } = session;
  const reach = (stage) => pass(session, key, stage);
  const toolCallId = `call-${process.pid}-${lastId++}`;
  const toolCall = { toolCallId, title: tools.titleFor(key), kind: "execute" };
  const refused = () => {
    update({ sessionUpdate: "tool_call_update", toolCallId, status: "failed" });
    return "refused";
  };
  update({ sessionUpdate: "tool_call", ...toolCall, status: plan.asks ? "pending" : "in_progress" });
  await reach("announced");
  if (!(await tools.allows(key, toolCallId))) return refused();
  if (plan.asks) {
    const reply = askPermission({ sessionId, toolCall, options: OPTIONS });
    await reach("asked");
    const chosen = (await reply)?.outcome?.optionId;
    if (chosen === undefined) return "cancelled";
    // Gemini fails a call whose answer names an option that it did not offer, and tells its model.
    if (!OPTIONS.some(({ optionId }) => optionId === chosen)) return refused();
    if (chosen !== "allow_once") return tools.goesOnAfterDenial ? refused() : "end_turn";
    await reach("granted");
  }
  if (!(await tools.refund(key, toolCallId, () => reach("acted")))) return refused();
  update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed" });
  await reach("reported");
  return "made";
}

async function turn(session, prompt, answer) {
  const { plan, update, history, tools } = session;
  // A follow-up has a preface. The agent ignores it, and does again what the last block asks.
  const key = prompt.at(-1).text.trim().split(" ").at(-1);
  const reach = (stage) => pass(session, key, stage);
  const save = () => add(history, chunk("user", prompt.map(({ text }) => text).join("")));

  await reach("received");
  // Claude Code runs this hook as it takes a prompt into its history.
  await tools.prompted();
  // An agent can call a prompt safe only if it has not saved it.
  if (plan.outage?.answer === "safe refusals") askModel(session, key);
  if (!plan.savesLate) save();
  if (plan.outage?.answer === "bare errors") askModel(session, key);
  await reach("saved");
  let outcome = "refused";
  for (let calls = 0; calls < MOST_CALLS && outcome === "refused"; calls++)
    outcome = await callTool(session, key);
  if (outcome !== "made" && outcome !== "refused") return answer({ stopReason: outcome });
  if (plan.savesLate) save();
  add(history, chunk("agent", `Refunded ${key}`));
  update(chunk("agent", `Refunded ${key}`));
  await reach("said");
  answer({ stopReason: "end_turn" });
  await reach("answered");
}

function modesOf({ plan }) {
  const id = plan.asks ? "default" : "yolo";
  return { currentModeId: id, availableModes: [{ id, name: id }] };
}

const METHODS = {
  initialize: (_params, answer) => answer({ protocolVersion: 1, agentCapabilities: { loadSession: true } }),
  async "session/new"(params, answer) {
    const session = sessionOf(`session-${process.pid}-${Date.now()}-${lastId++}`, params);
    await pass(session, session.plan.prompts[0].key, "opening");
    fs.writeFileSync(session.history, "");
    sessions.set(session.sessionId, session);
    await session.tools.opened();
    answer({ sessionId: session.sessionId, modes: modesOf(session) });
  },
  async "session/load"({ sessionId, ...params }, answer) {
    const session = sessionOf(sessionId, params);
    if (!fs.existsSync(session.history)) throw { code: -32002, message: "No such session" };
    sessions.set(sessionId, session);
    await session.tools.opened();
    for (const update of linesOf(session.history)) session.update(update);
    answer({ modes: modesOf(session) });
  },
  "session/prompt"({ sessionId, prompt }, answer) {
    if (!sessions.has(sessionId)) throw { code: -32002, message: "No such session" };
    return turn(sessions.get(sessionId), prompt, answer);
  },
};

async function receive({ id, method, params, result }) {
  if (method === undefined) return awaited.get(id)?.(result);
  if (id === undefined) return;
  running++;
  try {
    await struck;
    if (!(method in METHODS)) throw { code: -32601, message: "Method not found" };
    await METHODS[method](params, (value) => send({ id, result: value }));
  } catch (error) {
    if (error instanceof Error) throw error;
    send({ id, error });
  }
  if (--running === 0 && !linked) process.exit(0);
}

let rest = "";
process.stdin.setEncoding("utf8").on("end", unlink).on("error", unlink);
process.stdin.on("data", (text) => {
  const lines = (rest + text).split("\n");
  rest = lines.pop();
  for (const line of lines) void receive(JSON.parse(line));
});
