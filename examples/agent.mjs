// A small ACP agent on the official SDK, to try acp-retry with. It needs no model and no key: it asks for
// permission, and then answers. Put the word "crash" in a prompt, and it dies once it has permission.
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

agent({ name: "example-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { sessionCapabilities: { resume: {} } },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  // It remembers nothing between turns, so there is nothing to restore.
  .onRequest("session/resume", () => ({}))
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    const task = prompt.map((block) => block.text ?? "").join(" ");
    const update = (fields) => client.notify("session/update", { sessionId, update: fields });
    const toolCall = { toolCallId: randomUUID(), title: task, kind: "execute" };

    await update({ sessionUpdate: "tool_call", ...toolCall });
    const { outcome } = await client.request("session/request_permission", {
      sessionId,
      toolCall,
      options: [
        { optionId: "yes", name: "Allow", kind: "allow_once" },
        { optionId: "no", name: "Reject", kind: "reject_once" },
      ],
    });
    if (outcome.outcome === "cancelled") return { stopReason: "cancelled" };
    const allowed = outcome.optionId === "yes";
    if (allowed && task.includes("crash")) process.kill(process.pid, "SIGKILL");

    await update({
      sessionUpdate: "tool_call_update",
      ...toolCall,
      status: allowed ? "completed" : "failed",
    });
    const text = `${allowed ? "Done" : "Not allowed"}: ${task}`;
    await update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
