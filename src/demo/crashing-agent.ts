// The demo's agent, on the official SDK. It runs as a process of its own: crashing-agent.js FOLDER
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream, PROTOCOL_VERSION, RequestError } from "@agentclientprotocol/sdk";
import { FAULTS, read, write } from "./script.js";

const folder = process.argv[2] as string;

function strikes(fault: keyof typeof FAULTS, order: number): boolean {
  if (FAULTS[fault].order !== order || read(folder, "faults").includes(fault)) return false;
  write(folder, "faults", fault);
  return true;
}

function die(): Promise<never> {
  process.kill(process.pid, "SIGKILL");
  return new Promise(() => {});
}

agent({ name: "crashing-agent" })
  .onRequest("initialize", () => ({ protocolVersion: PROTOCOL_VERSION }))
  .onRequest("session/new", async () => {
    const sessionId = randomUUID();
    write(folder, "sessions", sessionId);
    // Each order gets a session, so the count of sessions tells which order is next.
    if (strikes("dies-in-set-up", read(folder, "sessions").length)) await die();
    return { sessionId };
  })
  .onRequest("session/prompt", async ({ params, client }) => {
    const order = Number(/\d+/.exec(JSON.stringify(params.prompt))?.[0]);
    if (strikes("refuses", order)) {
      const verdict = {
        verdict: "safe-to-resend",
        reason: "agent-rejected",
        cause: "agent-error",
        transient: true,
      };
      throw new RequestError(429, "Too many requests", { "acp-retry": verdict });
    }
    if (strikes("dies-before", order)) await die();
    write(folder, "refunds", order);
    if (strikes("dies-after", order)) await die();
    if (strikes("fails-after", order)) throw RequestError.internalError();
    await client.notify("session/update", {
      sessionId: params.sessionId,
      update: {
        sessionUpdate: "agent_message_chunk",
        content: { type: "text", text: `Refunded order ${order}.` },
      },
    });
    return { stopReason: "end_turn" as const };
  })
  .connect(
    ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>),
  );
