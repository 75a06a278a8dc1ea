// What we know of one agent: how to start it, and how to see its actions without changing it or the user's settings.
// src/witness does the watching. A profile only says where the agent lets us in, and translates what it reports.

import type { Fields } from "../core/fields.js";
import type { AgentName } from "../core/processes.js";

export type { AgentName };
export type Environment = Readonly<Record<string, string | undefined>>;

export interface Profile {
  readonly name: AgentName;
  /** Its program on the PATH, and the arguments that make it speak ACP. */
  readonly program: string;
  readonly args: readonly string[];
  /** The npm package that has the program. */
  readonly package: string;
  /** Whether the program, given these arguments, speaks ACP. */
  speaksAcp(args: readonly string[]): boolean;
  /** What to add to the environment of one run. It throws if it cannot merge that with the user's own. */
  environment(kit: Kit, given: Environment): Environment;
  /** The `_meta` of a request that opens a session, with our additions. */
  sessionMeta?(kit: Kit, given: Fields, cwd: string): Fields;
  /** The stdio MCP server, as it must be given to the agent so that it starts behind the relay of that name. */
  relayed(kit: Keepers, server: McpServer, relay: string): McpServer;
  /** Null for an agent that has no hooks under ACP. */
  readonly hooks: Hooks | null;
}

export interface McpServer {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: readonly { name: string; value: string }[];
}

/** The scripts of one run, which are in its spool. */
export interface Kit {
  /** The hook's command line. It takes one more word: `gate`, `wait` or `tell`. */
  readonly hook: readonly [string, ...string[]];
  /** For the agent's own limit on a hook. The hook gives up a little earlier, and denies. */
  readonly hookTimeoutSeconds: number;
  readonly pluginUrl: string;
  /** Null on a system without bash. */
  readonly keepers: Keepers | null;
}

export interface Keepers {
  /** Takes the relay's name, and then the server's command line. */
  readonly relay: string;
  /** Writes a bash script in which `acp_keep` of front.sh is defined, and gives its path. */
  front(path: string, body: string): string;
  /** Writes a file, and gives its path. */
  file(path: string, text: string): string;
}

export interface Hooks {
  /** Null for an event that says nothing to us. */
  read(event: Fields): HookEvent | null;
  /** What the hook must answer to stop a tool call, so that the model reads `message`. */
  refusal(message: string): string;
  /** Whether the text that reached the shell is the agent's wrapping of this command. */
  runs(text: string, command: string): boolean;
  /** Whether a call that ACP shows needs no record, though no hook has reported it. */
  isPassive(update: Fields): boolean;
  /** What ACP's update says about how a call ended, if it says more than the hooks do. */
  reportIn(update: Fields): Report | null;
  /** The output that an update adds to a command's, if it comes in pieces. */
  outputIn?(update: Fields): string;
  /** It shows a call over ACP before it runs the hook. */
  readonly announcesFirst: boolean;
  /** How we learn that every command has to pass our shell: from a `probed` event, from one that did, or never. */
  readonly provesShell: "by-probe" | "by-use" | "never";
  /** Whether its settings may put a command in a sandbox, from which our shell cannot reach us. */
  maySandbox?(cwd: string, env: Environment): boolean;
  /** The model can type into a command that is still running, and no hook reports that. */
  readonly typesUnseen: boolean;
  /** Its shell stays in the folder of the last `cd`, which a new process has forgotten. */
  readonly keepsFolder?: boolean;
  /** The likely reason, if its hooks do not fire. */
  readonly whyOff: string;
}

export type HookEvent = SessionEvent | UnknownCommand;

/** The stand-in for its shell has let a text pass that it does not know, and that may be a tool's command. */
interface UnknownCommand {
  readonly type: "unknown-command";
  readonly sessionId?: undefined;
}

export type SessionEvent = { readonly sessionId: string } & SessionNews;

/** `opened`: the session has our hooks. `reconfigured`: its settings have changed. `probed`: its shell is ours. */
type SessionNews =
  | { readonly type: "opened" | "reconfigured" | "probed" }
  /** A sub-agent may give its own id, by which its shell then names the session. */
  | { readonly type: "prompt"; readonly subAgent?: string | undefined }
  /** `use` is null for a tool that is no action: it reads, keeps a to-do list, or starts a sub-agent. */
  | {
      readonly type: "before";
      readonly toolCallId: string;
      readonly use: ToolUse | null;
      readonly lookUp?: () => Report | null;
    }
  | { readonly type: "after"; readonly toolCallId: string; readonly report: Report }
  /** A command is over, and the agent will soon have written down how it ended. */
  | { readonly type: "ended"; readonly toolCallId: string; lookUp(): Report | null }
  /** The agent will ask its model again at `at` (epoch ms), and says nothing of it over ACP. */
  | { readonly type: "retry"; readonly at: number; readonly message: string };

export interface ToolUse {
  readonly kind: string;
  readonly title: string;
  readonly input: unknown;
  /** For a shell command, its text. */
  readonly command?: string;
  /** As in the action's request. */
  readonly cwdIsImplied?: boolean;
  /** It runs by the agent's usual shell, unless a sandbox comes between. */
  readonly byShell?: boolean;
  /** For a tool that may be an MCP server's, the agent's name for it and its arguments. */
  readonly mcp?: { readonly tool: string; readonly args: unknown };
  /** For an edit, every file that it can change. */
  readonly edits?: readonly FileEdit[];
}

export interface FileEdit {
  readonly path: string;
  /** The text that the file will have, given the text that it has. Undefined if that cannot be foreseen. */
  apply(before: string): string | undefined;
}

/** How an agent says that a call ended. */
export interface Report {
  readonly failed: boolean;
  readonly exitCode?: number | undefined;
  readonly output: string;
}
