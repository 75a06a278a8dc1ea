// The clients that people write today: the official SDK, with or without a loop around it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { ORDERS, promptFor } from "./script.js";

export interface DemoAgent {
  readonly command: string;
  readonly args: string[];
}

/** Asks for each refund up to `tries` times. After any failure it starts the agent again. */
export async function runPlainClient(agent: DemoAgent, folder: string, tries: number): Promise<void> {
  const todo = ORDERS.map((order) => ({ order, triesLeft: tries }));
  while (todo.length > 0) {
    const child = spawn(agent.command, agent.args, { stdio: ["pipe", "pipe", "ignore"] });
    const exited = once(child, "exit");
    const stream = ndJsonStream(
      Writable.toWeb(child.stdin),
      Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>,
    );
    try {
      await client({ name: "plain-client" }).connectWith(stream, async (peer) => {
        await peer.request("initialize", { protocolVersion: PROTOCOL_VERSION });
        for (let next = todo[0]; next !== undefined; next = todo[0]) {
          const { sessionId } = await peer.request("session/new", { cwd: folder, mcpServers: [] });
          await peer.request("session/prompt", {
            sessionId,
            prompt: [{ type: "text", text: promptFor(next.order) }],
          });
          todo.shift();
        }
      });
    } catch {
      // Every failure looks the same from here, which is the problem on show.
      const [failed] = todo;
      if (failed !== undefined && --failed.triesLeft === 0) todo.shift();
    }
    child.kill();
    await exited;
  }
}
