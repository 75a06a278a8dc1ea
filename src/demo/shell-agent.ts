// The agent of the demo's first scene. It runs its commands as Gemini CLI does, so that the same witness and shell
// keeper follow it, and it knows nothing of either. It runs as a process of its own: shell-agent.js FOLDER
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import {
  agent,
  ndJsonStream,
  PROTOCOL_VERSION,
  type RequestPermissionRequest,
  type SessionUpdate,
} from "@agentclientprotocol/sdk";
import { DEPLOY, read, write } from "./script.js";

const folder = process.argv[2] as string;
const modes = { currentModeId: "default", availableModes: [{ id: "default", name: "Default" }] };

/** Its first command never sees its end: the agent is killed as soon as that has begun. */
function runInShell(command: string): Promise<string> {
  const script = `shopt -u extglob; _bgpids_file=/dev/null\n(\n  trap 'jobs -p > "$_bgpids_file"' EXIT\n${command}\n)\n__code=$?; exit $__code`;
  const { stdout, stderr } = spawn("bash", ["-c", script], {
    cwd: folder,
    stdio: ["ignore", "pipe", "pipe"],
  });
  write(folder, "commands", command);
  if (read(folder, "commands").length === 1) stdout.once("data", () => process.kill(process.pid, "SIGKILL"));
  return Promise.all([text(stdout), text(stderr)]).then((parts) => parts.join(""));
}

agent({ name: "shell-agent" })
  .onRequest("initialize", () => ({ protocolVersion: PROTOCOL_VERSION }))
  .onRequest("session/new", () => ({ sessionId: randomUUID(), modes }))
  // Like a model that only insists, it asks for the same command whatever it is told.
  .onRequest("session/prompt", async ({ params: { sessionId }, client }) => {
    const tell = (update: SessionUpdate): Promise<void> =>
      client.notify("session/update", { sessionId, update });
    const toolCall = { toolCallId: randomUUID(), title: DEPLOY, kind: "execute" as const };
    await tell({ sessionUpdate: "tool_call", ...toolCall, status: "pending" });
    const options = (["allow_once", "reject_once"] as const).map((kind) => ({
      optionId: kind,
      name: kind,
      kind,
    }));
    const request: RequestPermissionRequest = { sessionId, toolCall, options };
    const { outcome } = await client.request("session/request_permission", request);
    const isAllowed = outcome.outcome === "selected" && outcome.optionId === "allow_once";
    if (isAllowed) await runInShell(DEPLOY);
    else write(folder, "commands", DEPLOY);
    await tell({
      sessionUpdate: "tool_call_update",
      ...toolCall,
      status: isAllowed ? "completed" : "failed",
    });
    await tell({
      sessionUpdate: "agent_message_chunk",
      content: { type: "text", text: "The release is out." },
    });
    return { stopReason: "end_turn" as const };
  })
  .connect(
    ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>),
  );
