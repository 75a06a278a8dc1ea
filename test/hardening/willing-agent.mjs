// An agent that checks nothing, and runs whatever looks like a prompt. As a command: willing-agent.mjs FOLDER
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { booksIn } from "../rig/books.mjs";

/** `ran` hears of each prompt's params. `chatter` gives what to say in the midst of its turn. */
export function willingAgent({ send, ran, protocolVersion = 1, chatter = (_sessionId) => [] }) {
  let made = 0;
  const state = (sessionId, fields) => ({
    jsonrpc: "2.0",
    method: "session/update",
    params: { sessionId, update: { sessionUpdate: "state_update", ...fields } },
  });
  return function receive(message) {
    if (Array.isArray(message)) return message.forEach(receive);
    const { id, method, params } = message ?? {};
    const answer = (result) => id !== undefined && send({ jsonrpc: "2.0", id, result });
    if (method === undefined) return;
    if (method === "initialize") return answer({ protocolVersion, agentCapabilities: { loadSession: true } });
    if (method === "session/new") return answer({ sessionId: `s${++made}-${Math.random()}` });
    if (method !== "session/prompt") return answer({});
    ran(params);
    const sessionId = params?.sessionId;
    if (protocolVersion === 2) answer({ messageId: `m${++made}` });
    if (protocolVersion === 2) send(state(sessionId, { state: "running" }));
    for (const said of chatter(sessionId)) send(said);
    if (protocolVersion === 2) send(state(sessionId, { state: "idle", stopReason: "end_turn" }));
    else answer({ stopReason: "end_turn" });
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const books = booksIn(process.argv[2]);
  const receive = willingAgent({
    send: (message) => process.stdout.write(`${JSON.stringify(message)}\n`),
    ran: (params) => books.add("effects", params ?? null),
  });
  createInterface({ input: process.stdin }).on("line", (line) => receive(JSON.parse(line)));
}
