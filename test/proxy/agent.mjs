// An agent whose provider, login and model live only in its memory, as real agents'
// do: agent.mjs FOLDER [--login CODE]. The first word of a prompt says what it does.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { booksIn } from "../rig/books.mjs";

const [folder, flag, exitCode] = process.argv.slice(2);
const books = booksIn(folder);
if (flag === "--login") {
  const [typed] = await once(createInterface({ input: process.stdin }), "line");
  books.add("logins", { typed, region: process.env.REGION, isTerminal: process.stdin.isTTY === true });
  process.exit(Number(exitCode));
}

const state = { providers: {}, gateway: null };
const models = new Map();
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const update = (sessionId, sessionUpdate, text) =>
  send({
    method: "session/update",
    params: { sessionId, update: { sessionUpdate, content: { type: "text", text } } },
  });
const lines = createInterface({ input: process.stdin });

const turns = {
  die: () => process.kill(process.pid, "SIGKILL"),
  report: (sessionId) => books.add("reports", { ...state, model: models.get(sessionId) ?? null }),
  /** Thinks aloud in numbered chunks of 100 kB, no faster than it is read. */
  async flood(sessionId, count) {
    for (let at = 0; at < Number(count); at++) {
      books.add("written", at);
      if (!update(sessionId, "agent_thought_chunk", String(at).padEnd(100_000)))
        await once(process.stdout, "drain");
    }
  },
  async deaf() {
    lines.pause();
    books.add("marks", "deaf");
    while (!books.lines("marks").includes("listen")) await delay(10);
    lines.resume();
  },
};

const methods = {
  initialize({ protocolVersion }) {
    const login = { id: "tui", methodId: "tui", name: "Log in", type: "terminal", args: ["--login", "0"] };
    const env = protocolVersion === 2 ? [{ name: "REGION", value: "eu" }] : { REGION: "eu" };
    return {
      protocolVersion,
      agentCapabilities: { sessionCapabilities: { resume: {}, close: {} } },
      authMethods: [
        { ...login, env },
        { id: "key", methodId: "key", name: "Key" },
      ],
    };
  },
  authenticate: ({ _meta }) => {
    state.gateway = _meta?.gateway.baseUrl ?? state.gateway;
  },
  logout: () => {
    state.gateway = null;
  },
  "providers/set": ({ providerId, baseUrl }) => {
    state.providers[providerId] = baseUrl;
  },
  "providers/disable": ({ providerId }) => {
    state.providers[providerId] = "disabled";
  },
  "session/new": () => ({ sessionId: randomUUID() }),
  "session/fork": () => ({ sessionId: randomUUID() }),
  "session/resume": () => {},
  "session/close": () => {},
  "session/set_model": ({ sessionId, modelId }) => void models.set(sessionId, modelId),
  "_test/note": ({ at }) => books.add("notes", at),
  async "session/prompt"({ sessionId, prompt }) {
    const [name, argument] = prompt[0].text.split(" ", 2);
    await turns[name]?.(sessionId, argument);
    update(sessionId, "agent_message_chunk", "Done.");
    return { stopReason: "end_turn" };
  },
};

books.add("pids", process.pid);
lines.on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const choice = params?.baseUrl ?? params?.modelId ?? params?._meta?.gateway?.baseUrl;
  if (choice === "fatal" && books.lines("pids").length === 1) turns.die();
  if (choice && books.lines("refused").includes(choice))
    return send({ id, error: { code: -32602, message: `${choice} is refused` } });
  const result = (await methods[method]?.(params)) ?? {};
  if (id !== undefined) send({ id, result });
});
