// OpenCode. A plugin in OPENCODE_CONFIG_CONTENT has the hooks, and puts the keeper in the place of the shell.

import { resolve } from "node:path";
import { type ParseError, parse } from "jsonc-parser";
import { type Fields, fieldsOf } from "../core/fields.js";
import { patchUse } from "./patch.js";
import type { HookEvent, Profile, ToolUse } from "./profile.js";
import { behindRelay, commandUse, listOf, otherUse, replaceUse, textOf, writeUse } from "./tool-uses.js";

const PASSIVE = new Set([
  ...["read", "grep", "glob", "list", "lsp", "webfetch", "websearch", "codesearch"],
  ...["todowrite", "todoread", "task", "skill", "question", "invalid", "plan_enter", "plan_exit"],
]);
/** The shells that take `-c TEXT`. With any other, commands have no keeper. */
const SHELLS = ["bash", "zsh", "sh", "dash", "ksh"];

/** OpenCode also uses its shell for things that are no tool calls. The plugin names a session only for those that are. */
const standInFor = (shell: string): string => `
acp_shell=\${ACP_RETRY_SHELL:-${shell}}
acp_session=\${ACP_RETRY_SESSION-}
unset ACP_RETRY_SHELL ACP_RETRY_SESSION
[ -z "$acp_session" ] || acp_keep "$acp_session" "\${@: -1}" "$acp_shell" "$@"
exec "$acp_shell" "$@"`;

function useOf(tool: string, args: Fields, directory: string): ToolUse | null {
  const locate = (path: unknown): string => resolve(directory, String(path ?? "."));
  if (PASSIVE.has(tool)) return null;
  if (tool === "bash") return { ...commandUse(String(args.command), locate(args.workdir)), byShell: true };
  if (tool === "write") return writeUse(locate(args.filePath), String(args.content));
  if (tool === "edit")
    return replaceUse(
      locate(args.filePath),
      String(args.oldString),
      String(args.newString),
      !!args.replaceAll,
    );
  return tool === "apply_patch" ? patchUse(String(args.patchText), locate) : otherUse(tool, args);
}

export const opencode: Profile = {
  name: "opencode",
  program: "opencode",
  args: ["acp"],
  package: "opencode-ai",
  speaksAcp: (args) => args.includes("acp"),

  environment({ keepers, pluginUrl }, given) {
    const errors: ParseError[] = [];
    const config = fieldsOf(
      parse(given.OPENCODE_CONFIG_CONTENT || "{}", errors, { allowTrailingComma: true }),
    );
    if (errors.length > 0) throw new Error("OPENCODE_CONFIG_CONTENT is not JSON");
    for (const shell of SHELLS) keepers?.front(`shells/${shell}`, standInFor(shell));
    return {
      OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...config, plugin: [...listOf(config.plugin), pluginUrl] }),
    };
  },

  relayed: behindRelay,

  hooks: {
    read(event): HookEvent | null {
      const { type, tool, exit } = event;
      const ids = { sessionId: String(event.sessionId), toolCallId: String(event.toolCallId) };
      const output = textOf(event.output);
      if (type === "prompt" || type === "opened") return { type, sessionId: ids.sessionId };
      if (type === "retry") return { type, sessionId: ids.sessionId, at: Number(event.at), message: output };
      if (type === "before")
        return { type, ...ids, use: useOf(String(tool), fieldsOf(event.args), String(event.directory)) };
      if (type === "error") return { type: "after", ...ids, report: { failed: true, output } };
      if (tool !== "bash") return { type: "after", ...ids, report: { failed: false, output } };
      // A command that it aborted has no exit code.
      if (typeof exit !== "number") return null;
      return { type: "after", ...ids, report: { failed: exit !== 0, exitCode: exit, output } };
    },
    refusal: (message) => message,
    runs: (text, command) => text === command,
    isPassive: () => false,
    reportIn: () => null,
    announcesFirst: true,
    provesShell: "by-use",
    typesUnseen: false,
    whyOff:
      "OpenCode did not load our plugin, as with --pure or a wrapper that drops OPENCODE_CONFIG_CONTENT",
  },
};
