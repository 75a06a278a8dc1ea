// OpenCode's hooks. src/agents/opencode.ts reads the events that this sends.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { ask, NO_ANSWER, spool, tell } from "./ask.mjs";

export async function AcpRetry({ client, directory }) {
  /** A sub-agent has a session of its own, which ACP never names. */
  const roots = new Map();
  let realShell;

  async function rootOf(id) {
    if (!roots.has(id)) {
      const { data } = await client.session.get({ path: { id } });
      roots.set(id, data?.parentID ? await rootOf(data.parentID) : id);
    }
    return roots.get(id);
  }

  async function eventOf(type, { sessionID, callID, tool }, more) {
    const sessionId = await rootOf(sessionID);
    return JSON.stringify({ type, sessionId, toolCallId: callID, tool, directory, ...more });
  }

  return {
    /** Only here is the user's own choice of a shell known. The stand-in has that shell's name. */
    async config(config) {
      const shell = config.shell ?? process.env.SHELL ?? (process.platform === "darwin" ? "zsh" : "bash");
      const standIn = join(spool, "shells", basename(shell));
      if (shell === standIn || !existsSync(standIn)) return;
      realShell = shell;
      config.shell = standIn;
    },
    async "shell.env"({ sessionID }, { env }) {
      if (realShell === undefined) return;
      env.ACP_RETRY_SHELL = realShell;
      if (sessionID) env.ACP_RETRY_SESSION = await rootOf(sessionID);
    },
    async "chat.message"(message) {
      await ask("hook", await eventOf("prompt", message));
    },
    /** A throw stops the tool, and the model reads its message. */
    async "tool.execute.before"(call, { args }) {
      const refusal = (await ask("hook", await eventOf("before", call, { args }))) ?? NO_ANSWER;
      if (refusal !== "") throw new Error(refusal);
    },
    async "tool.execute.after"(call, result) {
      const output = result?.output ?? result?.content;
      tell("hook", await eventOf("after", call, { output, exit: result?.metadata?.exit }));
    },
    async event({ event: { type, properties } }) {
      const { part, status } = properties ?? {};
      if (type === "session.created" && !properties.info.parentID)
        tell("hook", JSON.stringify({ type: "opened", sessionId: properties.info.id }));
      // A tool that throws gets no `after`.
      if (type === "message.part.updated" && part.state?.status === "error")
        tell("hook", await eventOf("error", part, { output: part.state.error }));
      if (type === "session.status" && status.type === "retry")
        tell("hook", await eventOf("retry", properties, { output: status.message, at: status.next }));
    },
  };
}
