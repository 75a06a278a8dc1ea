// An agent on the official SDK that answers at once: agent.mjs [HISTORY_FILE]
// "stream N" is answered in N chunks. "die PID" kills that process, which is the client, before the answer.
// "stop early" is answered with `max_tokens`.
// With a file, it saves each turn there, and replays them when a session is loaded.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

const [history] = process.argv.slice(2);
const chunk = (sessionId, role, text) => ({
  sessionId,
  update: { sessionUpdate: `${role}_message_chunk`, content: { type: "text", text } },
});
const save = (said) => history && appendFileSync(history, `${JSON.stringify(said)}\n`);

agent({ name: "bench" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { loadSession: history !== undefined },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/load", async ({ client }) => {
    for (const line of readFileSync(history, "utf8").trim().split("\n")) {
      await client.notify("session/update", JSON.parse(line));
    }
    return {};
  })
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    const [, order, number] = /^(stream|die) (\d+)/.exec(prompt[0].text) ?? [];
    save(chunk(sessionId, "user", prompt[0].text));
    if (order === "die") process.kill(Number(number), "SIGKILL");
    for (let left = order === "stream" ? Number(number) : 1; left > 0; left--) {
      const said = chunk(sessionId, "agent", "Done. ");
      save(said);
      await client.notify("session/update", said);
    }
    return { stopReason: prompt[0].text === "stop early" ? "max_tokens" : "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
