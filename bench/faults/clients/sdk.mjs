// The clients that people write on the official SDK: sdk.mjs FOLDER bare|blind|compare
// Each notes its sessions and its place on disk, stops a broken agent before it starts another, loads its session
// again, and repeats a set-up that failed. They differ only in what they do about a prompt that got no answer.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { promptFor, workIn } from "./work.mjs";

const TRIES = 5;
const [folder, policy] = process.argv.slice(2);
const { agent, books, todo, finish } = workIn(folder);
const sessionIds = new Map(books.lines("sessions"));
const sent = new Set(books.lines("sent"));
let link = null;
let heard = [];

async function connect() {
  const child = spawn(agent.command, agent.args, { stdio: ["pipe", "pipe", "ignore"] });
  const connection = client({ name: "sdk-client" })
    .onRequest("session/request_permission", () => ({
      outcome: { outcome: "selected", optionId: "allow_once" },
    }))
    .onNotification("session/update", ({ params }) => void heard.push(params.update))
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  link = { child, exited: once(child, "exit"), connection, open: new Set() };
  await connection.agent.request("initialize", { protocolVersion: PROTOCOL_VERSION });
}

async function disconnect() {
  link?.child.kill();
  await link?.exited;
  link = null;
}

/** Gives the response, and the text that each side said meanwhile. */
async function request(method, params) {
  heard = [];
  const response = await link.connection.agent.request(method, params);
  // The SDK may still be handing out the updates that came before the response.
  await new Promise(setImmediate);
  const textOf = (who) =>
    heard.flatMap((update) => (update.sessionUpdate === `${who}_message_chunk` ? update.content.text : []));
  return { ...response, user: textOf("user").join("\n"), agent: textOf("agent").join("\n") };
}

/** Gives the session's history, if it had to be loaded or if `reload` asks for it. */
async function openSession({ conversation, cwd }, reload) {
  if (link?.connection.signal.aborted) await disconnect();
  if (link === null) await connect();
  let history = null;
  if (!sessionIds.has(conversation)) {
    const { sessionId } = await request("session/new", { cwd, mcpServers: [] });
    books.add("sessions", [conversation, sessionId]);
    sessionIds.set(conversation, sessionId);
  } else if (reload || !link.open.has(conversation)) {
    history = await request("session/load", { sessionId: sessionIds.get(conversation), cwd, mcpServers: [] });
  }
  link.open.add(conversation);
  return history;
}

async function deliver(entry) {
  const { key, conversation } = entry;
  for (let tries = 0; tries < TRIES; tries++) {
    if (policy === "bare" && sent.has(key)) break;
    const compares = policy === "compare" && sent.has(key);
    try {
      const history = await openSession(entry, compares);
      if (compares && history.user.includes(promptFor(key))) return history.agent;
      books.add("sent", key);
      sent.add(key);
      const prompt = [{ type: "text", text: promptFor(key) }];
      return (await request("session/prompt", { sessionId: sessionIds.get(conversation), prompt })).agent;
    } catch (error) {
      // An answer from the agent has a code. Anything else is a broken link.
      if (typeof error.code !== "number") await disconnect();
    }
  }
  return sent.has(key) ? heard.map((update) => update.content?.text ?? "").join("") : "";
}

for (const entry of todo) finish(entry.key, await deliver(entry));
await disconnect();
