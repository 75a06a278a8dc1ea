// The drill's agent: agent.mjs FOLDER. It asks, acts once for each prompt that it gets, and keeps books there.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { booksIn } from "../rig/books.mjs";

const books = booksIn(process.argv[2]);
const sessions = new Set();
const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }];
let turns = 0;

/** The drill shuts the gate before a fault, so that the fault is sure to meet open turns. */
async function gate(key, turn) {
  if (!existsSync(books.path("gate"))) return;
  books.add("at-gate", { key, turn, gate: books.text("gate") });
  while (existsSync(books.path("gate"))) await delay(50);
}

function known(sessionId) {
  if (!sessions.has(sessionId)) throw new Error("the session is on another host");
  return {};
}

agent({ name: "drill-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { sessionCapabilities: { resume: {} } },
  }))
  .onRequest("session/new", () => {
    const sessionId = randomUUID();
    sessions.add(sessionId);
    return { sessionId };
  })
  .onRequest("session/resume", ({ params }) => known(params.sessionId))
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    known(sessionId);
    const key = prompt[0].text;
    const update = (fields) => client.notify("session/update", { sessionId, update: fields });
    const toolCall = { toolCallId: randomUUID(), title: key, kind: "execute" };
    // Half of the turns meet a fault before they have permission, and half after they have acted.
    const waitsFirst = turns++ % 2 === 1;
    await update({ sessionUpdate: "tool_call", ...toolCall });
    if (waitsFirst) await gate(key, toolCall.toolCallId);
    const { outcome } = await client.request("session/request_permission", { sessionId, toolCall, options });
    if (outcome.optionId !== "yes") return { stopReason: "cancelled" };
    books.add("effects", { key, sessionId, agent: process.pid });
    if (!waitsFirst) await gate(key, toolCall.toolCallId);
    await update({ sessionUpdate: "tool_call_update", ...toolCall, status: "completed" });
    await update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: `did ${key}` } });
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
