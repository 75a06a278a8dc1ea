// What the scripted agent can do in a turn. A step is "name" or "name:argument". One that gives a value ends
// the turn with it; otherwise the turn ends with `end_turn` after its last step.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";

const PERMISSION_OPTIONS = ["allow_always", "allow_once", "reject_always", "reject_once"].map((kind) => ({
  optionId: kind,
  name: kind,
  kind,
}));

const forever = () => new Promise(() => setInterval(() => {}, 60_000));
const toolCallOf = ({ name, toolId }, kind = "execute") => ({
  toolCallId: toolId,
  title: `run ${name}`,
  kind,
});
const speak = ({ session }, text) =>
  session.update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

/** Waits for its output to leave, so that what was said before the death is not lost with it. */
async function afterOutput(end) {
  await new Promise(setImmediate);
  await new Promise((resolve) => process.stdout.write("", resolve));
  end();
  await forever();
}

const STEPS = {
  always() {},
  save({ books, session, text }) {
    books.add(session.sessionId, { role: "user", text });
  },
  act({ books, session, name, denied }) {
    if (denied) return;
    for (const text of [...session.kept.splice(0), name]) books.add("effects", text);
    books.add("settings", { name, mode: session.mode, model: session.model, fast: session.fast });
  },
  /** Keeps the prompt, to act on it together with the next. */
  keep: ({ session, name }) => void session.kept.push(name),
  say(turn, text = `did ${turn.name}`) {
    turn.books.add(turn.session.sessionId, { role: "agent", text });
    speak(turn, text);
  },
  async "say-megabytes"(turn, amount) {
    speak(turn, "x".repeat(Number(amount) * 1_000_000));
    await new Promise((resolve) => process.stdout.write("", resolve));
  },
  update: ({ session }, json) => session.update(JSON.parse(json)),
  /** On v2, inserts the prompt now. Otherwise that comes with the first step that is not a failure. */
  insert: (turn) => turn.insert?.(),
  /** On v2, the response comes only after the turn's end. */
  "respond-last"() {},
  tool(turn, given) {
    const status = turn.denied && given === "completed" ? "failed" : given;
    turn.session.update({ sessionUpdate: "tool_call", ...toolCallOf(turn), status });
  },
  usage: ({ session }) => session.update({ sessionUpdate: "usage_update", used: 1, size: 2 }),
  async ask(turn, kind) {
    const { sessionId } = turn.session;
    const params = { sessionId, toolCall: toolCallOf(turn, kind), options: PERMISSION_OPTIONS };
    const { result } = await turn.request("session/request_permission", params);
    turn.books.add("answers", { name: turn.name, ...result?.outcome });
    turn.denied = !result?.outcome.optionId?.startsWith("allow");
  },
  /** Asks for permission, and takes the request back at once. */
  async "ask-and-withdraw"(turn) {
    const params = {
      sessionId: turn.session.sessionId,
      toolCall: toolCallOf(turn),
      options: PERMISSION_OPTIONS,
    };
    const asked = turn.request("session/request_permission", params);
    turn.send({ method: "$/cancel_request", params: { requestId: asked.id } });
    turn.books.add("answers", { name: turn.name, ...(await asked).result?.outcome });
  },
  async call({ books, request, session }, json) {
    const [method, params] = JSON.parse(json);
    const { result, error } = await request(method, { sessionId: session.sessionId, ...params });
    books.add("replies", { method, result, error });
  },
  /** Asks at the action boundary, and causes the effect if it may. */
  async action(turn, command = turn.name) {
    const { books, session, request } = turn;
    const call = { sessionId: session.sessionId, toolCallId: randomUUID() };
    const asked = { ...call, kind: "execute", title: command, input: { command } };
    const { result } = await request("_acp-retry/action", asked);
    books.add("rulings", { command, ...result });
    turn.running = result?.run ? { ...call, output: `output of ${command}` } : null;
    if (result?.run) books.add("effects", command);
  },
  /** Gives the result of the last action, if that ran. */
  result({ running, send }, exitCode = "0") {
    const result = { status: exitCode === "0" ? "completed" : "failed", exitCode: Number(exitCode) };
    if (running) send({ method: "_acp-retry/action_result", params: { ...running, ...result } });
  },
  mode({ session }, mode) {
    session.mode = mode;
    session.update({ sessionUpdate: "current_mode_update", currentModeId: mode });
  },
  model({ session, stateOf }, model) {
    session.model = model;
    session.update({ sessionUpdate: "config_option_update", configOptions: stateOf(session).configOptions });
  },
  /** A shell command in a session of its own and with an empty environment, as real agents run them. */
  command({ books }, line) {
    const options = {
      cwd: books.path("."),
      detached: true,
      stdio: "ignore",
      env: { PATH: process.env.PATH },
    };
    const child = spawn("sh", ["-c", line], options);
    books.add("pids", child.pid);
    child.unref();
  },
  log: (_turn, text) => void process.stderr.write(`${text}\n`),
  print: (_turn, text) => void process.stdout.write(text),
  mark: ({ books }, name) => books.add("marks", name),
  async await({ books }, mark) {
    while (!books.lines("marks").includes(mark)) await delay(10);
  },
  delay: (_turn, ms) => delay(Number(ms)),
  /** Runs a step a moment later, when the turn may have ended. */
  later: (turn, step) => void delay(300).then(() => runSteps([step], turn)),
  /** "after:MARK:STEP" runs a step once the mark is there, and goes on without waiting. */
  after(turn, rest) {
    const [, mark, step] = /^([^:]+):(.*)$/s.exec(rest);
    void runSteps([`await:${mark}`, step], turn);
  },
  /** Runs a JSON list of steps, for a step that takes only one. */
  steps: async (turn, json) => void (await runSteps(JSON.parse(json), turn)),
  /** Runs a step, and goes on without waiting for it. */
  aside: (turn, step) => void runSteps([step], turn),
  "await-cancel": ({ cancelled }) => cancelled,
  "await-eof": ({ eof }) => eof,
  "ignore-term": () => void process.on("SIGTERM", () => {}),
  "kill-parent": () => void process.kill(process.ppid, "SIGKILL"),
  hang: forever,
  die: () => afterOutput(() => process.kill(process.pid, "SIGKILL")),
  exit: (_turn, code) => afterOutput(() => process.exit(Number(code))),
  error: (_turn, code) => Promise.reject({ code: Number(code), message: `error ${code}` }),
  fail: (_turn, json) => Promise.reject(JSON.parse(json)),
  refuse(_turn, json = "{}") {
    const claim = {
      verdict: "safe-to-resend",
      reason: "agent-rejected",
      cause: "agent-error",
      transient: true,
    };
    return Promise.reject({
      code: 429,
      message: "Slow down",
      data: { "acp-retry": { ...claim, ...JSON.parse(json) } },
    });
  },
  end: (_turn, stopReason) => ({ stopReason }),
  respond: (_turn, json) => JSON.parse(json),
};

export async function runSteps(steps, turn) {
  for (const step of steps) {
    const [, name, argument] = /^([^:]+)(?::(.*))?$/s.exec(step);
    turn.before?.(name);
    const result = await STEPS[name](turn, argument);
    if (result !== undefined) return result;
  }
  return { stopReason: "end_turn" };
}
