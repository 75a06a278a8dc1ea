// The Gemini API's wire format, to and from the mock model's own terms.

const STATUSES = { 400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" };

function entriesOf({ role, parts = [] }) {
  return parts.flatMap(({ text, functionCall, functionResponse }) => {
    if (functionCall) return [{ type: "command", text: functionCall.args.command }];
    if (functionResponse) return [{ type: "result", text: JSON.stringify(functionResponse.response) }];
    return text ? [{ type: role === "user" ? "prompt" : "answer", text }] : [];
  });
}

export const geminiApi = {
  historyIn(url, body) {
    return url.includes(":streamGenerateContent") ? JSON.parse(body).contents.flatMap(entriesOf) : null;
  },

  eventsFor({ type, text }) {
    const part =
      type === "command"
        ? { functionCall: { name: "run_shell_command", args: { command: text } } }
        : { text };
    const candidate = { content: { role: "model", parts: [part] }, finishReason: "STOP" };
    return [{ candidates: [candidate] }];
  },

  errorFor: (code, message) => ({ error: { code, message, status: STATUSES[code] ?? "INTERNAL" } }),
};
