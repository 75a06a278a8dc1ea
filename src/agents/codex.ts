// codex-acp. Hooks go in CODEX_CONFIG, and the keeper comes in by BASH_ENV, for commands outside its sandbox.

import { createHash } from "node:crypto";
import { closeSync, existsSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { type Fields, fieldsOf } from "../core/fields.js";
import { denial } from "./claude.js";
import { patchUse } from "./patch.js";
import type { Environment, HookEvent, Keepers, Kit, Profile, Report, ToolUse } from "./profile.js";
import { behindRelay, commandUse, listOf, otherUse, quoted, textOf, unquoted } from "./tool-uses.js";

const PASSIVE = new Set([
  ...["view_image", "web_search", "tool_search", "update_plan", "request_user_input"],
  ...["list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"],
  ...[
    "spawn_agent",
    "wait_agent",
    "send_input",
    "send_message",
    "list_agents",
    "close_agent",
    "resume_agent",
  ],
]);

/** What the model is told of a call that never started. No hook follows it, and ACP does not show it. */
const REFUSED = /^(?:exec_command failed\b.*\bRejected\(|apply_patch verification failed)/s;
const LOG_TAIL_BYTES = 256 * 1024;

function commandLine({ hook }: Kit, mode: string): string {
  if (process.platform === "win32") return `node "${hook.at(-1)}" ${mode}`;
  const line = [...hook, mode].map(quoted).join(" ");
  // Only exit code 2, with a reason, stops the call. After any other failure of a hook Codex goes ahead.
  return mode === "gate" ? `${line} || { echo 'Not run.' >&2; exit 2; }` : line;
}

/** Codex runs a hook only if the hash of its definition is trusted. This trusts ours alone, and for one run. */
function withHooks(kit: Kit, given: Fields): Fields {
  const state = { ...fieldsOf(given.state) };
  const hooks: Fields = { ...given, state };
  for (const [event, name, mode] of [
    ["UserPromptSubmit", "user_prompt_submit", "wait"],
    ["PreToolUse", "pre_tool_use", "gate"],
    ["PostToolUse", "post_tool_use", "tell"],
  ] as const) {
    // The hash is of the JSON with its keys in order.
    const hook = {
      async: false,
      command: commandLine(kit, mode),
      timeout: kit.hookTimeoutSeconds,
      type: "command",
    };
    const hash = createHash("sha256").update(JSON.stringify({ event_name: name, hooks: [hook] }));
    const theirs = listOf(given[event]);
    hooks[event] = [...theirs, { hooks: [hook] }];
    state[`/<session-flags>/config.toml:${name}:${theirs.length}:0`] = {
      trusted_hash: `sha256:${hash.digest("hex")}`,
    };
  }
  return hooks;
}

/** Every `bash -c` reads this first. A command with a terminal is left alone, since the model types into it. */
function startupFile(keepers: Keepers, usersFile: string | undefined): string {
  const front = keepers.front("bin/front", 'acp_keep "$CODEX_THREAD_ID" "$3" "$@"');
  const script = `
${usersFile ? `BASH_ENV=${quoted(usersFile)}` : "unset BASH_ENV"}
if [ -n "\${BASH_EXECUTION_STRING-}" ] && [ $# = 0 ] && [ ! -t 0 ] && [ -w ${quoted(front)} ]; then
  shopt -q login_shell && exec ${quoted(front)} "$BASH" -lc "$BASH_EXECUTION_STRING"
  exec ${quoted(front)} "$BASH" -c "$BASH_EXECUTION_STRING"
fi
[ ! -r "\${BASH_ENV-}" ] || . "$BASH_ENV"
`;
  return keepers.file("bin/bash-env", script);
}

/** Ours would replace one that is set there. */
function settingsSetBashEnv({ CODEX_HOME, HOME = homedir() }: Environment): boolean {
  const path = join(CODEX_HOME ?? join(HOME, ".codex"), "config.toml");
  return existsSync(path) && readFileSync(path, "utf8").includes("BASH_ENV");
}

function useOf(tool: string, input: unknown, cwd: string): ToolUse | null {
  const { command, workdir } = fieldsOf(input);
  if (PASSIVE.has(tool)) return null;
  if (typeof command !== "string") return otherUse(tool, input);
  if (tool === "Bash") return commandUse(command, resolve(cwd, String(workdir ?? ".")));
  return tool === "apply_patch" ? patchUse(command, (path) => resolve(cwd, path)) : otherUse(tool, input);
}

/** The hook has no exit code, and ACP shows neither a sub-agent's commands nor one that the sandbox stopped. */
function reportInLog(path: string, callId: string): Report | null {
  const file = openSync(path, "r");
  const tail = Buffer.alloc(LOG_TAIL_BYTES);
  try {
    readSync(file, tail, { position: Math.max(0, fstatSync(file).size - tail.length) });
  } finally {
    closeSync(file);
  }
  const line = tail
    .toString()
    .split("\n")
    .findLast((each) => each.includes(callId) && each.includes('_call_output"'));
  const { call_id: id, output: text } = fieldsOf(fieldsOf(JSON.parse(line ?? "{}")).payload);
  if (id === callId && REFUSED.test(textOf(text))) return { failed: true, output: textOf(text) };
  const [, code, output = ""] =
    /^(?:.+\n){0,3}Process exited with code (-?\d+)\n(?:.+\n)?Output:\n([\s\S]*)/.exec(textOf(text)) ?? [];
  return id !== callId || code === undefined
    ? null
    : { failed: code !== "0", exitCode: Number(code), output };
}

/** codex-acp also shows these as tool calls: a review of a request, a compaction, and news of servers and sub-agents. */
function isPassive({ kind, toolCallId, rawInput }: Fields): boolean {
  const { agentThreadId, senderThreadId } = fieldsOf(rawInput);
  const isNews = /^(?:mcp_startup\.|async-question-reply:)/.test(String(toolCallId));
  return kind === "think" || isNews || (kind === "other" && (agentThreadId ?? senderThreadId) !== undefined);
}

export const codex: Profile = {
  name: "codex",
  program: "codex-acp",
  args: [],
  package: "@agentclientprotocol/codex-acp",
  speaksAcp: (args) => args[0] !== "login" && args[0] !== "cli",

  environment(kit, given) {
    const config = { ...fieldsOf(JSON.parse(given.CODEX_CONFIG || "{}")) };
    config.hooks = withHooks(kit, fieldsOf(config.hooks));
    if (kit.keepers !== null && !settingsSetBashEnv(given)) {
      const policy = fieldsOf(config.shell_environment_policy);
      const set = fieldsOf(policy.set);
      const BASH_ENV = startupFile(kit.keepers, (set.BASH_ENV as string | undefined) ?? given.BASH_ENV);
      config.shell_environment_policy = { ...policy, set: { ...set, BASH_ENV } };
    }
    return { CODEX_CONFIG: JSON.stringify(config) };
  },

  relayed: behindRelay,

  hooks: {
    read(event): HookEvent | null {
      const ids = { sessionId: String(event.session_id), toolCallId: String(event.tool_use_id) };
      const { hook_event_name: name, tool_name: tool, tool_response: response } = event;
      if (name === "UserPromptSubmit")
        return { type: "prompt", sessionId: ids.sessionId, subAgent: event.agent_id as string | undefined };
      const lookUp = (): Report | null => reportInLog(String(event.transcript_path), ids.toolCallId);
      if (name === "PreToolUse")
        return {
          type: "before",
          ...ids,
          use: useOf(String(tool), event.tool_input, String(event.cwd)),
          lookUp,
        };
      if (tool === "Bash") return { type: "ended", ...ids, lookUp };
      const report = { failed: fieldsOf(response).isError === true, output: textOf(response) };
      return { type: "after", ...ids, report };
    },
    refusal: denial,
    runs: (text, command) => text === command || unquoted(text).endsWith(`-c${unquoted(command)}`),
    isPassive,
    reportIn(update) {
      const exitCode =
        fieldsOf(fieldsOf(update._meta).terminal_exit).exit_code ?? fieldsOf(update.rawOutput).exit_code;
      if (typeof exitCode !== "number") return null;
      return {
        failed: exitCode !== 0,
        exitCode,
        output: textOf(fieldsOf(update.rawOutput).formatted_output),
      };
    },
    outputIn: ({ _meta }) => textOf(fieldsOf(fieldsOf(_meta).terminal_output_delta).data),
    announcesFirst: false,
    provesShell: "never",
    typesUnseen: true,
    whyOff:
      "Codex did not run our hooks, as when hooks are off in its settings or a wrapper drops CODEX_CONFIG",
  },
};
