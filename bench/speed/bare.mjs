// The yardstick: a client on the official SDK that stores nothing. bare.mjs [--sync FILE] INBOX AGENT [ARG...]
// It runs all conversations at once, and prints a line for each prompt. With --sync it syncs one page before each
// prompt, which no client that commits each attempt can do without.
import { spawn } from "node:child_process";
import { fsyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

const words = process.argv.slice(2);
const synced = words[0] === "--sync" ? openSync(words.splice(0, 2)[1], "w") : null;
const page = Buffer.alloc(4_096);
const [inbox, command, ...args] = words;
const conversations = new Map();
for (const line of readFileSync(inbox, "utf8").trim().split("\n")) {
  const entry = JSON.parse(line);
  if (!conversations.has(entry.conversation)) conversations.set(entry.conversation, []);
  conversations.get(entry.conversation).push(entry);
}

const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const texts = new Map();
await client({ name: "bare" })
  .onNotification("session/update", ({ params: { sessionId, update } }) => {
    texts.set(sessionId, texts.get(sessionId) + update.content.text);
  })
  .connectWith(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
    await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION });
    const talk = async (entries) => {
      const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
      for (const { key, prompt } of entries) {
        texts.set(sessionId, "");
        if (synced !== null) {
          writeSync(synced, page, 0, page.length, 0);
          fsyncSync(synced);
        }
        const { stopReason } = await agent.request("session/prompt", {
          sessionId,
          prompt: [{ type: "text", text: prompt }],
        });
        console.log(JSON.stringify({ key, stopReason, text: texts.get(sessionId) }));
      }
    };
    await Promise.all([...conversations.values()].map(talk));
  });
child.stdin.end();
