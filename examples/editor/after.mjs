// A client on the official SDK. It sends each line of stdin as a prompt: node FILE AGENT [ARG...]
import { createInterface } from "node:readline";
import { client, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { withRetry } from "acp-retry";

const [command, ...args] = process.argv.slice(2);
const stream = withRetry({ command, args });

await client({ name: "example" })
  .onNotification("session/update", ({ params: { update } }) => {
    if (update.sessionUpdate === "agent_message_chunk") console.log(update.content.text);
  })
  .connectWith(stream, async (agent) => {
    await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION });
    const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
    for await (const text of createInterface({ input: process.stdin })) {
      await agent
        .request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })
        .catch((error) => console.log(`Failed: ${error.message}`));
    }
  });
