// The part of an editor extension that talks to its agent, on a `MessageConnection` of vscode-jsonrpc.
// Here each line of stdin stands for a message that the user typed: node extension-host.mjs AGENT [ARG...]
import { createInterface } from "node:readline";
import { verdictOf, withRetry } from "acp-retry";
import { fromStream } from "acp-retry/jsonrpc";
import { createMessageConnection } from "vscode-jsonrpc/node";

const [command, ...args] = process.argv.slice(2);
const { reader, writer } = fromStream(withRetry({ command, args }));
const connection = createMessageConnection(reader, writer);

connection.onNotification("session/update", ({ update }) => {
  if (update.sessionUpdate === "agent_message_chunk") console.log(update.content.text);
});
connection.listen();

await connection.sendRequest("initialize", { protocolVersion: 1 });
const { sessionId } = await connection.sendRequest("session/new", { cwd: process.cwd(), mcpServers: [] });
for await (const text of createInterface({ input: process.stdin })) {
  try {
    await connection.sendRequest("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  } catch (error) {
    const button = verdictOf(error).verdict === "safe-to-resend" ? "Retry" : "Continue";
    console.log(`${error.message} [${button}]`);
  }
}
// This also stops the agent.
connection.dispose();
