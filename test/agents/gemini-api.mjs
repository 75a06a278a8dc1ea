// The Gemini API's wire format, to and from the mock model's own terms.

const STATUSES = { 400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" };

function entriesOf({ role, parts = [] }) {
  return parts.flatMap(({ text, functionCall, functionResponse }) => {
    if (functionCall) return [{ type: "command", text: functionCall.args.command }];
    if (functionResponse) return [{ type: "result", text: JSON.stringify(functionResponse.response) }];
    return text ? [{ type: role === "user" ? "prompt" : "answer", text }] : [];
  });
}

const callTo = (name, args) => ({ functionCall: { name, args } });

function partFor({ type, text, folder, background, path, gated }) {
  if (type === "mcp") return callTo("mcp_books_record", { word: text, gated });
  if (type === "delegate") return callTo("invoke_agent", { agent_name: "generalist", prompt: text });
  if (type === "edit")
    return callTo("replace", {
      file_path: path,
      instruction: "Add a line",
      old_string: "END",
      new_string: `${text}\nEND`,
    });
  if (type !== "command") return type === "thought" ? { text, thought: true } : { text };
  return callTo("run_shell_command", { command: text, dir_path: folder, is_background: background });
}

export const geminiApi = {
  historyIn(url, body) {
    return url.includes(":streamGenerateContent") ? JSON.parse(body).contents.flatMap(entriesOf) : null;
  },

  eventsFor(reply) {
    const content = { role: "model", parts: (reply.calls ?? [reply]).map(partFor) };
    if (reply.cut) return [{ candidates: [{ content }] }];
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 10, totalTokenCount: 20 };
    return [{ candidates: [{ content, finishReason: "STOP" }], usageMetadata }];
  },

  errorFor: (code, message) => ({ error: { code, message, status: STATUSES[code] ?? "INTERNAL" } }),
};
