// A client that speaks the extension by hand, over any stream, and keeps all that it is sent.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { until } from "./rig.js";

export const meta = (fields) => ({ _meta: { "acp-retry": fields } });
export const ALLOW = { outcome: { outcome: "selected", optionId: "allow_once" } };

/** Starts the rig's agent, and gives its stdio. */
export function stdioOf(r) {
  const child = spawn(r.agent.command, r.agent.args, { stdio: ["pipe", "pipe", "inherit"] });
  return { child, ...ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)) };
}

export async function rawClient(stream, protocolVersion = 1) {
  const writer = stream.writable.getWriter();
  const reader = stream.readable.getReader();
  const seen = [];
  let lastId = 0;
  let closed = false;
  const write = (message) => void writer.write({ jsonrpc: "2.0", ...message }).catch(() => {});
  const first = async (what, fits, from = 0) => {
    await until(what, () => closed || seen.slice(from).some(fits));
    return seen.slice(from).find(fits);
  };
  void (async () => {
    for (let next = await reader.read(); !next.done; next = await reader.read()) seen.push(next.value);
  })()
    .catch(() => {})
    .finally(() => {
      closed = true;
    });

  const self = {
    seen,
    write,
    first,
    close: () => Promise.allSettled([writer.close(), reader.cancel()]),
    closed: () => until("the connection to close", () => closed),
    updates: (from = 0) => seen.slice(from).flatMap(({ params }) => params?.update ?? []),
    text: (from = 0) =>
      self
        .updates(from)
        .flatMap((u) => (u.sessionUpdate === "agent_message_chunk" ? u.content.text : []))
        .join(""),
    asked: () => first("a permission request", ({ method }) => method === "session/request_permission"),

    /** Gives the whole reply. */
    request(method, params) {
      const id = ++lastId;
      write({ id, method, params });
      return first(`the reply to ${method}`, (message) => message.id === id && !message.method);
    },

    async newSession(extra = {}) {
      return (await self.request("session/new", { cwd: "/", mcpServers: [], ...extra })).result.sessionId;
    },

    /** Gives the reply without its id and, on v2, with the update that ended the turn. */
    async prompt(sessionId, text, extra = meta({ key: text, attempt: 1 })) {
      const from = seen.length;
      const { id: _, ...reply } =
        (await self.request("session/prompt", { sessionId, prompt: [{ type: "text", text }], ...extra })) ??
        {};
      if (protocolVersion === 1 || !reply.result) return reply;
      const idle = await first("the turn's end", ({ params }) => params?.update?.state === "idle", from);
      return { ...reply, end: idle?.params.update };
    },

    cancel: (sessionId, key) => write({ method: "session/cancel", params: { sessionId, ...meta({ key }) } }),
    async status(sessionId, key, attempt = 1) {
      return (await self.request("_acp-retry/status", { sessionId, key, attempt })).result.state;
    },
  };
  const info = { name: "raw", version: "1" };
  const { result, error } = await self.request("initialize", {
    protocolVersion,
    info,
    clientCapabilities: {},
  });
  return Object.assign(self, { greeting: result, refusal: error });
}

/** The stop reason in what `prompt` gave, in either version. */
export const stopReasonOf = ({ result, end }) => (end ?? result)?.stopReason;
export const verdictIn = ({ error, end }) => (end?.error ?? error)?.data["acp-retry"];
