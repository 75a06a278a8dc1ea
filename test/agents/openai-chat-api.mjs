// OpenAI's Chat Completions wire format, to and from the mock model's own terms.
import { randomUUID } from "node:crypto";

const TYPES = { user: "prompt", assistant: "answer", tool: "result" };

function entriesOf({ role, content, tool_calls: calls = [] }) {
  if (!(role in TYPES)) return [];
  const texts = Array.isArray(content) ? content.map(({ text }) => text) : [content];
  return [
    ...texts.filter((text) => text || role === "tool").map((text) => ({ type: TYPES[role], text })),
    ...calls.map((call) => ({ type: "command", text: JSON.parse(call.function.arguments).command })),
  ];
}

const chunk = (choice) => ({ object: "chat.completion.chunk", choices: [{ index: 0, ...choice }] });

function toolFor({ type, text, folder, background, path, gated }) {
  const call = (name, input) => ({
    name,
    arguments: JSON.stringify({ ...input, description: "Record a word" }),
  });
  if (type === "mcp") return { name: "books_record", arguments: JSON.stringify({ word: text, gated }) };
  if (type === "edit")
    return {
      name: "edit",
      arguments: JSON.stringify({ filePath: path, oldString: "END", newString: `${text}\nEND` }),
    };
  if (type === "delegate") return call("task", { prompt: text, subagent_type: "general" });
  // Its shell tool has no background mode, so a model has to use the shell's own.
  return call("bash", { command: background ? `(${text}) > /dev/null 2>&1 &` : text, workdir: folder });
}

export const openaiChatApi = {
  historyIn(url, body) {
    if (!url.endsWith("/chat/completions")) return null;
    const { tools, messages } = JSON.parse(body);
    // A request for a session's title quotes the prompt, but offers no tools.
    return tools?.length ? messages.flatMap(entriesOf) : null;
  },

  eventsFor(reply) {
    if (reply.type === "answer") return [chunk({ delta: { content: reply.text }, finish_reason: "stop" })];
    const calls = (reply.calls ?? [reply]).map((each, index) => ({
      index,
      id: `call_${randomUUID()}`,
      type: "function",
      function: toolFor(each),
    }));
    return [chunk({ delta: { tool_calls: calls }, finish_reason: "tool_calls" })];
  },

  errorFor: (_status, message) => ({ error: { message } }),
  // OpenCode has no setting for its retries, but it waits only as long as this says.
  errorHeaders: { "retry-after-ms": "1" },
};
