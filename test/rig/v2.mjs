// Makes the scripted agent, whose steps are written in v1's terms, speak v2.
import { randomUUID } from "node:crypto";
import { runSteps } from "./steps.mjs";

/** Steps that can come before the prompt is inserted. */
const EARLY = ["always", "die", "exit", "error", "refuse", "act", "keep", "hang", "await", "mark", "update"];

const optionsToV2 = (options) => options.map(({ id, ...option }) => ({ configId: id, ...option }));

export function toV2(message) {
  const { method, params, result } = message;
  if (result?.configOptions) {
    const { modes: _, ...rest } = result;
    return { ...message, result: { ...rest, configOptions: optionsToV2(result.configOptions) } };
  }
  if (method === "session/request_permission") {
    const { toolCall, ...rest } = params;
    return {
      ...message,
      params: { ...rest, title: toolCall.title, subject: { type: "tool_call", toolCall } },
    };
  }
  if (method !== "session/update") return message;
  const update = { ...params.update };
  if (update.sessionUpdate === "tool_call") update.sessionUpdate = "tool_call_update";
  if (update.sessionUpdate.endsWith("_message_chunk")) update.messageId ??= update.sessionUpdate;
  if (update.configOptions) update.configOptions = optionsToV2(update.configOptions);
  return { ...message, params: { ...params, update } };
}

export async function v2Turn(steps, turn, id) {
  const { session, send, text } = turn;
  const state = (fields) => session.update({ sessionUpdate: "state_update", ...fields });
  let inserted = false;
  const messageId = randomUUID();
  const respondsLast = steps.includes("respond-last");
  const respond = () => send({ id, result: { messageId } });
  const insert = () => {
    if (inserted) return;
    inserted = true;
    session.update({ sessionUpdate: "user_message", messageId, content: [{ type: "text", text }] });
    if (!respondsLast) respond();
    state({ state: "running" });
  };
  try {
    const { stopReason } = await runSteps(steps, {
      ...turn,
      insert,
      before: (step) => EARLY.includes(step) || insert(),
    });
    insert();
    state({ state: "idle", stopReason });
  } catch (error) {
    if (!inserted || error instanceof Error) throw error;
    state({ state: "idle", stopReason: "error", error });
  }
  if (respondsLast) respond();
  return "sent";
}
