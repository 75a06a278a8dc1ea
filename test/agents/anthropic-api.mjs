// Anthropic's Messages wire format, to and from the mock model's own terms.
import { randomBytes } from "node:crypto";

const TYPES = { user: "prompt", assistant: "answer" };
const ERRORS = { 400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error" };

function entriesOf({ role, content }) {
  const blocks = Array.isArray(content) ? content : [{ text: content }];
  return blocks.flatMap((block) => {
    if (block.type === "tool_use") return [{ type: "command", text: block.input.command }];
    if (block.type === "tool_result") return [{ type: "result", text: JSON.stringify(block.content) }];
    return block.text && role in TYPES ? [{ type: TYPES[role], text: block.text }] : [];
  });
}

const toolBlock = (id, name, input) => ({
  start: { type: "tool_use", id: `toolu_${id}`, name, input: {} },
  delta: { type: "input_json_delta", partial_json: JSON.stringify(input) },
  stopReason: "tool_use",
});

const answerBlock = (text) => ({
  start: { type: "text", text: "" },
  delta: { type: "text_delta", text },
  stopReason: "end_turn",
});

function blockFor(id, { type, text, background, path, gated }) {
  if (type === "answer") return answerBlock(text);
  if (type === "command") return toolBlock(id, "Bash", { command: text, run_in_background: background });
  if (type === "mcp") return toolBlock(id, "mcp__books__record", { word: text, gated });
  if (type === "read") return toolBlock(id, "Read", { file_path: path });
  if (type === "edit")
    return toolBlock(id, "Edit", { file_path: path, old_string: "END", new_string: `${text}\nEND` });
  const task = { description: "Record a word", prompt: text, subagent_type: "general-purpose" };
  return toolBlock(id, "Agent", { ...task, run_in_background: false });
}

export const anthropicApi = {
  historyIn(url, body) {
    if (!/\/v1\/messages(\?|$)/.test(url)) return null;
    const { tools, messages } = JSON.parse(body);
    // A request for a session's title quotes the prompt, but offers no shell.
    return tools?.some(({ name }) => name === "Bash") ? messages.flatMap(entriesOf) : null;
  },

  /** In its default mode, a model and not the user decides whether a call may run. */
  asideFor(body) {
    if (!JSON.parse(body).stop_sequences?.includes("</severity>")) return undefined;
    const content = [{ type: "text", text: "<severity>0</severity>" }];
    const usage = { input_tokens: 10, output_tokens: 10 };
    return {
      type: "message",
      id: "msg_review",
      role: "assistant",
      model: "mock",
      content,
      stop_reason: "end_turn",
      usage,
    };
  },

  eventsFor(reply) {
    const id = randomBytes(12).toString("hex");
    const blocks = (reply.calls ?? [reply]).map((each, index) => blockFor(`${id}${index}`, each));
    const usage = { input_tokens: 10, output_tokens: 10 };
    const message = {
      type: "message",
      id: `msg_${id}`,
      role: "assistant",
      model: "mock",
      content: [],
      usage,
    };
    return [
      { type: "message_start", message },
      ...blocks.flatMap(({ start, delta }, index) => [
        { type: "content_block_start", index, content_block: start },
        { type: "content_block_delta", index, delta },
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason: blocks[0].stopReason }, usage },
      { type: "message_stop" },
    ];
  },

  errorFor: (status, message) => ({ type: "error", error: { type: ERRORS[status] ?? "api_error", message } }),
};
