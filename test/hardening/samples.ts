// One good message of each kind, for the fuzzers to spoil.
import { meta } from "../rig/raw-client.js";
import { UNPRINTABLE } from "./mutants.js";

const frame = (message) => ({ jsonrpc: "2.0", ...message });
export const text = (words) => ({ type: "text", text: words });
export const update = (sessionId, fields) =>
  frame({ method: "session/update", params: { sessionId, update: fields } });

export function greeting(protocolVersion) {
  const capabilities =
    protocolVersion === 1 ? { agentCapabilities: { loadSession: true } } : { capabilities: {} };
  return { protocolVersion, ...capabilities, authMethods: [{ id: "key" }] };
}

/** What an agent may say during a turn, short of ending it. */
export function agentSamples(sessionId) {
  const tool = { toolCallId: "t", title: "run", kind: "execute", rawInput: { command: ["ls"] } };
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
  const option = { id: "model", category: "mode", currentValue: "a", options: [{ value: "a" }] };
  const request = (method, params) => frame({ id: method, method, params: { sessionId, ...params } });
  return [
    update(sessionId, { sessionUpdate: "agent_message_chunk", messageId: "m", content: text("hi") }),
    update(sessionId, { sessionUpdate: "agent_message", messageId: "m", content: [text("hi")] }),
    update(sessionId, { sessionUpdate: "user_message_chunk", messageId: "u", content: text("hi") }),
    update(sessionId, { sessionUpdate: "tool_call", ...tool, status: "completed" }),
    update(sessionId, { sessionUpdate: "tool_call", toolCallId: "u", rawInput: { command: [UNPRINTABLE] } }),
    update(sessionId, { sessionUpdate: "tool_call_update", toolCallId: "t", content: [{ type: "diff" }] }),
    update(sessionId, { sessionUpdate: "current_mode_update", currentModeId: "plan" }),
    update(sessionId, { sessionUpdate: "config_option_update", configOptions: [option] }),
    update(sessionId, { sessionUpdate: "subagent_update", sessionId: "child" }),
    update(sessionId, { sessionUpdate: "state_update", state: "running" }),
    update(sessionId, { sessionUpdate: UNPRINTABLE }),
    request("session/request_permission", { toolCall: tool, options }),
    request("fs/write_text_file", { path: "/a", content: "b" }),
    request("terminal/create", { command: "ls", args: ["-l"] }),
    frame({ method: "$/cancel_request", params: { requestId: "session/request_permission" } }),
    frame({ method: "_acp-retry/accepted", params: { sessionId, key: "k" } }),
    frame({ id: "stray", error: { code: -32700, message: "Parse error", data: { details: "d" } } }),
  ];
}

/** What a client may send. `tag` makes the ids, the keys and the texts of one run its own. */
export function clientSamples(sessionId, tag) {
  const request = (method, params) => frame({ id: `${tag} ${method}`, method, params });
  const prompt = (key, attempt) => ({ sessionId, prompt: [text(key)], ...meta({ key, attempt }) });
  const { id: _, ...unasked } = request("session/prompt", prompt(`${tag}a`, 1));
  return [
    request("session/prompt", prompt(`${tag}a`, 1)),
    request("session/prompt", prompt(`${tag}a`, 2)),
    request("session/prompt", prompt(`${tag}b`, 1)),
    [request("session/prompt", prompt(`${tag}a`, 1))],
    unasked,
    request("session/prompt", { sessionId, prompt: [text(`${tag}c`)], idempotencyKey: `${tag}c` }),
    request("session/prompt", { sessionId, prompt: [text("plain")] }),
    request("_acp-retry/status", { sessionId, key: `${tag}a`, attempt: 1 }),
    request("session/new", { cwd: "/", mcpServers: [], ...meta({ key: tag }) }),
    request("session/load", { sessionId, cwd: "/", ...meta({ attach: true }) }),
    request("session/set_config_option", { sessionId, configId: "model", value: "a" }),
    request("initialize", { protocolVersion: 1 }),
    frame({ method: "session/cancel", params: { sessionId, ...meta({ key: `${tag}b` }) } }),
    frame({ method: "$/cancel_request", params: { sessionId, requestId: "none" } }),
    frame({ method: "$/cancel_request", params: { requestId: `${tag} session/prompt` } }),
    frame({ id: "stray", result: { outcome: { outcome: "cancelled" } } }),
  ];
}
