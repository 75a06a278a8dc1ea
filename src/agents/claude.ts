// claude-agent-acp. Hooks go in the `_meta` of each session, and the keeper comes in by its shell prefix.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve, sep } from "node:path";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Environment, HookEvent, Keepers, Kit, Profile, Report, ToolUse } from "./profile.js";
import { commandUse, listOf, otherUse, quoted, replaceUse, textOf, unquoted, writeUse } from "./tool-uses.js";

/** They have no hook of ours, which saves its cost on most calls. */
const READERS = ["Read", "Grep", "Glob"];
const PASSIVE = new Set([
  ...READERS,
  ...["WebFetch", "WebSearch", "LSP", "ToolSearch", "ListMcpResourcesTool", "ReadMcpResourceTool"],
  ...["TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "TaskOutput"],
  ...["Agent", "Task", "Skill", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"],
]);
const PLAIN_EVENTS: Record<string, "opened" | "reconfigured" | "prompt"> = {
  SessionStart: "opened",
  ConfigChange: "reconfigured",
  UserPromptSubmit: "prompt",
};
const PLAIN_INPUT = ["command", "description", "timeout", "run_in_background"];
const SANDBOX = /sandbox|ENV_SCRUB/i;
const MANAGED_FOLDERS = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
const RELAY_VARIABLE = "ACP_RETRY_RELAY";

/**
 * The prefix also gets the user's hooks and MCP servers. Only the Bash tool's text ends by saving its folder.
 * That text is for the shell whose snapshot it loads.
 */
function prefixScript({ relay }: Keepers, usersPrefix: string | undefined): string {
  // Claude Code takes all before the last " -" of a prefix as the program.
  const [, program = usersPrefix, flags = ""] = /^(.+) (-.*)$/.exec(usersPrefix ?? "") ?? [];
  const start = program ? `acp_run=(${quoted(program)} ${flags} "$1")` : 'acp_run=("$acp_shell" -c "$1")';
  return `
case $1 in ': acp-retry-probe')
  acp_tell '{"hook_event_name": "Probe", "event": ' "$(command -p cat)" '}'
  exit 0
esac
acp_shell=/bin/sh
case $1 in *' && pwd -P >| '*)
  case $1 in *snapshot-zsh-*) acp_shell=zsh ;; *) acp_shell=bash ;; esac
  for acp_path in "\${CLAUDE_CODE_SHELL-}" "\${SHELL-}"; do
    case $acp_path in *"$acp_shell"*) acp_shell=$acp_path && break ;; esac
  done
esac
${start}
[ "$acp_shell" = /bin/sh ] || acp_keep "\${CLAUDE_CODE_SESSION_ID-}" "$1" "\${acp_run[@]}"
acp_relay=\${${RELAY_VARIABLE}-}
unset ${RELAY_VARIABLE}
[ -z "$acp_relay" ] || exec ${quoted(relay)} "$acp_relay" "\${acp_run[@]}"
acp_tell '{"hook_event_name": "UnknownCommand"}'
exec "\${acp_run[@]}"`;
}

function hooksFor(kit: Kit, probes: boolean): Record<string, Fields> {
  const {
    hook: [command, ...args],
    hookTimeoutSeconds: timeout,
    keepers,
  } = kit;
  // With `args` there is no shell, so the hook does not pass through the prefix.
  const hook = (mode: string): Fields => ({ type: "command", command, args: [...args, mode], timeout });
  // This one does nothing but pass through the prefix, which shows that the prefix is in force.
  const probe = probes && keepers ? [{ type: "command", command: ": acp-retry-probe" }] : [];
  const matcher = `^(?!(${READERS.join("|")})$)`;
  return {
    SessionStart: { hooks: [hook("tell")] },
    ConfigChange: { hooks: [hook("tell")] },
    UserPromptSubmit: { hooks: [hook("wait"), ...probe] },
    PreToolUse: { matcher, hooks: [{ ...hook("gate"), onFailure: "block" }] },
    PostToolUse: { matcher, hooks: [hook("tell")] },
    PostToolUseFailure: { matcher, hooks: [hook("tell")] },
  };
}

function useOf(tool: string, input: Fields, cwd: string): ToolUse | null {
  const path = resolve(cwd, String(input.file_path));
  if (PASSIVE.has(tool)) return null;
  if (typeof input.command === "string" && ["Bash", "PowerShell", "Monitor"].includes(tool))
    return {
      ...commandUse(input.command, cwd),
      byShell: tool === "Bash" && Object.keys(input).every((key) => PLAIN_INPUT.includes(key)),
    };
  if (tool === "Write") return writeUse(path, String(input.content));
  if (tool === "Edit")
    return replaceUse(path, String(input.old_string), String(input.new_string), input.replace_all === true);
  return otherUse(tool, input);
}

/** Null if the call has not run to its end. */
function reportOf({ tool_name: tool, tool_response: response, error, is_interrupt }: Fields): Report | null {
  if (typeof error === "string") {
    const [, code, output = error] = /^Exit code (\d+)\n?(.*)$/s.exec(error) ?? [];
    return is_interrupt ? null : { failed: true, exitCode: code ? Number(code) : undefined, output };
  }
  const { stdout, stderr, interrupted, backgroundTaskId } = fieldsOf(response);
  if (interrupted || backgroundTaskId || tool === "Monitor") return null;
  if (tool === "Write" || tool === "Edit") return { failed: false, output: "" };
  const output = typeof stdout === "string" ? [stdout, stderr].filter(Boolean) : response;
  return { failed: false, output: textOf(output) };
}

/** It searches the settings for the word and does not interpret them, so it can only err on the careful side. */
function maySandbox(cwd: string, env: Environment): boolean {
  const own = env.CLAUDE_CONFIG_DIR ?? join(env.HOME ?? homedir(), ".claude");
  const ancestors = cwd
    .split(sep)
    .map((_, index, names) => join(sep, ...names.slice(0, index + 1), ".claude"));
  const managed = MANAGED_FOLDERS.flatMap((folder) => [folder, join(folder, "managed-settings.d")]);
  const files = [own, ...ancestors, ...managed].filter(existsSync).flatMap((folder) =>
    readdirSync(folder)
      .map((name) => join(folder, name))
      .filter((path) => /settings[^/]*(?:\.d\/[^/]*)?\.json$/.test(path)),
  );
  const variables = Object.keys(env).filter((name) => name.startsWith("CLAUDE"));
  const texts = [...variables, ...files.map((path) => readFileSync(path, "utf8"))];
  // A Mac that an organisation manages can have settings that are in no such file.
  return texts.some((text) => SANDBOX.test(text)) || existsSync("/Library/Managed Preferences");
}

/** Claude Code's format, which Codex shares. */
export function denial(message: string): string {
  const decision = { permissionDecision: "deny", permissionDecisionReason: message };
  return JSON.stringify({ hookSpecificOutput: { hookEventName: "PreToolUse", ...decision } });
}

export const claude: Profile = {
  name: "claude",
  program: "claude-agent-acp",
  args: [],
  package: "@agentclientprotocol/claude-agent-acp",
  speaksAcp: (args) => !args.includes("--cli"),

  environment({ keepers }, given) {
    if (keepers === null) return {};
    const script = prefixScript(keepers, given.CLAUDE_CODE_SHELL_PREFIX);
    return { CLAUDE_CODE_SHELL_PREFIX: keepers.front("bin/prefix", script) };
  },

  sessionMeta(kit, given, cwd) {
    const claudeCode = fieldsOf(given.claudeCode);
    const options = fieldsOf(claudeCode.options);
    const settings = fieldsOf(
      typeof options.settings === "string"
        ? JSON.parse(readFileSync(resolve(cwd, options.settings), "utf8"))
        : options.settings,
    );
    const hooks = { ...fieldsOf(settings.hooks) };
    for (const [event, ours] of Object.entries(
      hooksFor(kit, !SANDBOX.test(JSON.stringify([options, settings]))),
    ))
      hooks[event] = [...listOf(hooks[event]), ours];
    return {
      ...given,
      claudeCode: { ...claudeCode, options: { ...options, settings: { ...settings, hooks } } },
    };
  },

  // The command stays as it is, since an administrator can deny a server by its command.
  relayed: (_keepers, server, relay) => ({
    ...server,
    env: [...server.env, { name: RELAY_VARIABLE, value: relay }],
  }),

  hooks: {
    read(event): HookEvent | null {
      const ids = { sessionId: String(event.session_id), toolCallId: String(event.tool_use_id) };
      const type = PLAIN_EVENTS[String(event.hook_event_name)];
      if (type !== undefined) return { type, sessionId: ids.sessionId };
      if (event.hook_event_name === "Probe")
        return { type: "probed", sessionId: String(fieldsOf(event.event).session_id) };
      if (event.hook_event_name === "UnknownCommand") return { type: "unknown-command" };
      if (event.hook_event_name === "PreToolUse") {
        const use = useOf(String(event.tool_name), fieldsOf(event.tool_input), String(event.cwd));
        return { type: "before", ...ids, use };
      }
      const report = reportOf(event);
      return report && { type: "after", ...ids, report };
    },
    refusal: denial,
    runs: (text, command) => unquoted(text).includes(`&&eval${unquoted(command)}&&pwd-P>|`),
    isPassive: (update) => PASSIVE.has(String(fieldsOf(fieldsOf(update._meta).claudeCode).toolName)),
    reportIn: () => null,
    announcesFirst: true,
    provesShell: "by-probe",
    maySandbox,
    typesUnseen: false,
    keepsFolder: true,
    whyOff: "Claude Code did not run our hooks, as when its settings have disableAllHooks",
  },
};
