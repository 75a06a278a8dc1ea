// An agent on the official SDK that reports its one side effect with `runAction`, so that a crashed turn goes on
// by itself. It adds each prompt to the file refunds.txt. With the argument "crash" it dies after its first refund.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { runAction } from "acp-retry";

agent({ name: "witnessed-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { _meta: { "acp-retry": { version: 1, actions: true } } },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    // A follow-up begins with a preface for the model, and ends with the prompt itself.
    const task = prompt.at(-1).text;
    const call = { sessionId, kind: "other", title: task, input: { task } };
    const { ran, output } = await runAction(client, call, () => {
      appendFileSync("refunds.txt", `${task}\n`);
      return `Done: ${task}`;
    });
    if (ran && process.argv.includes("crash")) process.kill(process.pid, "SIGKILL");
    await client.notify("session/update", {
      sessionId,
      update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text: output } },
    });
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
