// The Gemini API's wire format, to and from the mock model's own terms.

const STATUSES = { 400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" };

function entriesOf({ role, parts = [] }) {
  return parts.flatMap(({ text, functionCall, functionResponse }) => {
    if (functionCall) return [{ type: "command", text: functionCall.args.command }];
    if (functionResponse) return [{ type: "result", text: JSON.stringify(functionResponse.response) }];
    return text ? [{ type: role === "user" ? "prompt" : "answer", text }] : [];
  });
}

function partFor({ type, text, folder, background }) {
  if (type !== "command") return type === "thought" ? { text, thought: true } : { text };
  const args = { command: text, dir_path: folder, is_background: background };
  return { functionCall: { name: "run_shell_command", args } };
}

export const geminiApi = {
  historyIn(url, body) {
    return url.includes(":streamGenerateContent") ? JSON.parse(body).contents.flatMap(entriesOf) : null;
  },

  eventsFor(reply) {
    const content = { role: "model", parts: [partFor(reply)] };
    if (reply.cut) return [{ candidates: [{ content }] }];
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 10, totalTokenCount: 20 };
    return [{ candidates: [{ content, finishReason: "STOP" }], usageMetadata }];
  },

  errorFor: (code, message) => ({ error: { code, message, status: STATUSES[code] ?? "INTERNAL" } }),
};
