// The scripted agent, on the official SDK. It runs as a process of its own: agent-process.js FOLDER
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import { setImmediate as nextTick } from "node:timers/promises";
import {
  agent,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
  type RequestPermissionRequest,
  type SessionNotification,
} from "@agentclientprotocol/sdk";
import { EXTENSION, EXTENSION_VERSION } from "../acp/extension.js";
import { ACTION, ACTION_RESULT, type ActionAnswer } from "../core/actions.js";
import { note, notes, type Step, USUAL_TURN, WITNESSED_TURN } from "./script.js";

const folder = process.argv[2] as string;
const REFUSAL = {
  verdict: "safe-to-resend",
  reason: "agent-rejected",
  cause: "agent-error",
  transient: true,
};
const OPTIONS = (["allow_once", "reject_once"] as const).map((kind) => ({
  optionId: kind,
  name: kind,
  kind,
}));
const WITNESSED = { version: EXTENSION_VERSION, actions: true };
const isWitnessed = notes<Step[]>(folder, "turns").flat().includes("action");
const cancels = new Map<string, () => void>();

function save(sessionId: string, role: "user" | "agent", text: string): SessionNotification {
  const said = {
    sessionId,
    update: { sessionUpdate: `${role}_message_chunk`, content: { type: "text", text } },
  } as const;
  note(folder, "history", said);
  return said;
}

/** What it has said leaves first, so that a test gets the same result each time. */
async function crash(): Promise<never> {
  await nextTick();
  process.stdout.write("", () => process.kill(process.pid, "SIGKILL"));
  return new Promise(() => {});
}

agent({ name: "scripted-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { loadSession: true, ...(isWitnessed && { _meta: { [EXTENSION]: WITNESSED } }) },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/load", async ({ params, client }) => {
    for (const said of notes<SessionNotification>(folder, "history")) {
      if (said.sessionId === params.sessionId) await client.notify("session/update", said);
    }
    return {};
  })
  .onNotification("session/cancel", ({ params }) => cancels.get(params.sessionId)?.())
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    // A follow-up has a preface, and ends with the prompt itself.
    const last = prompt.at(-1);
    const text = last?.type === "text" ? last.text : "";
    const steps =
      notes<Step[]>(folder, "turns")[notes(folder, "received").length] ??
      (isWitnessed ? WITNESSED_TURN : USUAL_TURN);
    note(folder, "received", text);
    const cancelled = new Promise<void>((resolve) => cancels.set(sessionId, resolve));
    let mayAct = true;
    let running: string | null = null;
    for (const step of steps) {
      if (step === "save") save(sessionId, "user", text);
      if (step === "act" && mayAct) note(folder, "effects", text);
      if (step === "action" && mayAct) {
        const toolCallId = randomUUID();
        const asked = { sessionId, toolCallId, kind: "execute", title: text, input: { prompt: text } };
        const { run } = await client.request<ActionAnswer>(ACTION, asked);
        running = run ? toolCallId : null;
        if (run) note(folder, "effects", text);
      }
      if (step === "result" && running !== null)
        await client.notify(ACTION_RESULT, { sessionId, toolCallId: running, status: "completed" });
      if (step === "say") await client.notify("session/update", save(sessionId, "agent", `Done: ${text}`));
      if (step === "crash") await crash();
      if (step === "error") throw RequestError.internalError();
      if (step === "refuse") throw new RequestError(429, "Too many requests", { [EXTENSION]: REFUSAL });
      if (step === "hang") return cancelled.then(() => ({ stopReason: "cancelled" as const }));
      if (step === "ask") {
        const toolCall = { toolCallId: randomUUID(), title: text, kind: "execute" as const };
        const request: RequestPermissionRequest = { sessionId, toolCall, options: OPTIONS };
        const { outcome } = await client.request("session/request_permission", request);
        mayAct = outcome.outcome === "selected" && outcome.optionId === "allow_once";
      }
    }
    // A turn that shows nothing is not completed, and one that has acted should be.
    if (steps.includes("act") && !steps.includes("say")) {
      const call = {
        toolCallId: randomUUID(),
        title: text,
        status: mayAct ? "completed" : "failed",
      } as const;
      await client.notify("session/update", { sessionId, update: { sessionUpdate: "tool_call", ...call } });
    }
    return { stopReason: "end_turn" as const };
  })
  .connect(
    ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>),
  );
