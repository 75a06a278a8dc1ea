// An agent on the official SDK that gains the retry-safety extension by one line: `withLedger`.
// It adds each prompt to the file refunds.txt, so that you can count how often it ran.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { withLedger } from "acp-retry";

const stdio = ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin));

agent({ name: "ledger-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { sessionCapabilities: { resume: {} } },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/resume", () => ({}))
  .onRequest("session/prompt", async ({ params, client }) => {
    const task = params.prompt.map((block) => block.text ?? "").join(" ");
    // The same on every retry, so it can serve as the idempotency key of a payment.
    const key = params._meta?.["acp-retry"]?.key ?? "no key";
    appendFileSync("refunds.txt", `${task} (${key})\n`);
    await client.notify("session/update", {
      sessionId: params.sessionId,
      update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text: `Done: ${task}` } },
    });
    return { stopReason: "end_turn" };
  })
  .connect(withLedger(stdio));
