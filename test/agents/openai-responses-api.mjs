// OpenAI's Responses wire format, to and from the mock model's own terms.
import { randomUUID } from "node:crypto";

const TYPES = { user: "prompt", assistant: "answer" };

function entriesOf(item) {
  if (item.type === "function_call") return [{ type: "command", text: JSON.parse(item.arguments).cmd }];
  if (item.type?.endsWith("call_output")) return [{ type: "result", text: JSON.stringify(item.output) }];
  if (!(item.role in TYPES)) return [];
  return item.content.filter(({ text }) => text).map(({ text }) => ({ type: TYPES[item.role], text }));
}

const callTo = (name, input, namespace) => ({
  type: "function_call",
  namespace,
  name,
  arguments: JSON.stringify(input),
});

function callFor({ type, text, folder, background, path, sandboxed, gated }) {
  if (type === "mcp") return callTo("record", { word: text, gated }, "mcp__books");
  if (type === "delegate") return callTo("spawn_agent", { message: text }, "multi_agent_v1");
  if (type === "edit") {
    const input = `*** Begin Patch\n*** Update File: ${path}\n@@\n+${text}\n END\n*** End Patch`;
    return { type: "custom_tool_call", name: "apply_patch", input };
  }
  // Codex runs a command in its read-only sandbox without asking. To write, a model has to ask to leave it.
  const outside = sandboxed ? {} : { sandbox_permissions: "require_escalated", justification: "It writes." };
  // A command that is still running after this time goes on in the background.
  const patience = background ? { yield_time_ms: 250 } : {};
  return callTo("exec_command", { cmd: text, workdir: folder, login: false, ...outside, ...patience });
}

function callEvents(id, reply) {
  return (reply.calls ?? [reply]).map((each, index) => ({
    type: "response.output_item.done",
    item: { ...callFor(each), call_id: `call_${id}${index}` },
  }));
}

function answerEvents(id, text) {
  const message = (...content) => ({ type: "message", id: `msg_${id}`, role: "assistant", content });
  return [
    { type: "response.output_item.added", item: message() },
    { type: "response.output_text.delta", item_id: `msg_${id}`, delta: text },
    { type: "response.output_item.done", item: message({ type: "output_text", text }) },
  ];
}

export const openaiResponsesApi = {
  historyIn(url, body) {
    if (!url.endsWith("/responses")) return null;
    const { tools, text, input } = JSON.parse(body);
    // A request for a session's title quotes the prompt, but wants JSON back.
    return tools?.length && !text?.format ? input.flatMap(entriesOf) : null;
  },

  /** In its default mode, a model and not the user decides whether a command may leave the sandbox. */
  asideFor(body) {
    const isReview = JSON.parse(body).text?.format?.schema?.properties?.outcome !== undefined;
    return isReview ? this.eventsFor({ type: "answer", text: '{"outcome":"allow"}' }) : undefined;
  },

  eventsFor(reply) {
    const id = randomUUID();
    const response = { id: `resp_${id}` };
    return [
      { type: "response.created", response },
      ...(reply.type === "answer" ? answerEvents(id, reply.text) : callEvents(id, reply)),
      { type: "response.completed", response },
    ];
  },

  errorFor: (_status, message) => ({ error: { message } }),
};
