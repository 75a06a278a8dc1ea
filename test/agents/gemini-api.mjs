// The Gemini API's wire format, to and from the mock model's own terms.

function entriesOf({ role, parts = [] }) {
  return parts.flatMap(({ text, functionCall, functionResponse }) => {
    if (functionCall) return [{ type: "command", text: functionCall.args.command }];
    if (functionResponse) return [{ type: "result", text: JSON.stringify(functionResponse.response) }];
    return text ? [{ type: role === "user" ? "prompt" : "answer", text }] : [];
  });
}

export const geminiApi = {
  /** The conversation so far, or null if the request is not a step of a turn. */
  historyIn(url, body) {
    return url.includes(":streamGenerateContent") ? JSON.parse(body).contents.flatMap(entriesOf) : null;
  },

  /** The server-sent events that carry a command or an answer. */
  eventsFor({ type, text }) {
    const part =
      type === "command"
        ? { functionCall: { name: "run_shell_command", args: { command: text } } }
        : { text };
    const candidate = { content: { role: "model", parts: [part] }, finishReason: "STOP" };
    return `data: ${JSON.stringify({ candidates: [candidate] })}\n\n`;
  },
};
