// Variables in an MCP settings file. The forms with braces never clash, so every file may use them all:
//
//   ${NAME}  ${NAME:-default}                        Claude Code, Gemini
//   ${env:NAME}  ${workspaceFolder}  ${userHome} …   Cursor, VS Code
//
// `$NAME` is a variable to Gemini alone. To the others it is part of a password or of a shell script.
import { basename, sep } from "node:path";

/** Whose file it is. "acp" is ACP's own list of servers, which has no variables. */
export type Product =
  "acp" | "claude-code" | "claude-desktop" | "cursor" | "gemini" | "vscode" | "zed" | "unknown";

export interface Scope {
  readonly product: Product;
  /** What `${workspaceFolder}` stands for, and where relative paths start. */
  readonly project: string;
  readonly fileFolder: string;
  readonly home: string;
  readonly env: NodeJS.ProcessEnv;
}

/** `${…}`, with one more level of braces for a default, or `$NAME`. */
const REFERENCE = /\$\{((?:[^{}]|\{[^{}]*\})*)\}|\$([A-Za-z_]\w*)/g;
const ENVIRONMENT_VARIABLE = /^(env:)?([A-Za-z_][\w()]*)(?::-(.*))?$/s;
/** Such as `${input:token}`, `${config:python.path}` or `${user_config.key}`. */
const EDITOR_VARIABLE = /^[A-Za-z_]+[:.][A-Za-z_][\w.: -]*$/;
/** Even in a file of unknown origin, a value like this can be meant only as a variable. */
const LONE_VARIABLE = /^(Bearer )?\$[A-Z_][A-Z\d_]*$/;

/**
 * Replaces each variable in one pass, so that a value is never expanded again. `ownNames` are variables that
 * the server is started with: `mcp-remote` and `sh -c` look those up themselves, which keeps a secret off
 * the command line.
 */
export function expand(
  text: string,
  scope: Scope,
  fail: (problem: string) => never,
  ownNames: readonly string[] = [],
): string {
  const { product, env } = scope;
  if (product === "acp") return text;
  const takesBareNames = product === "gemini" || (product === "unknown" && LONE_VARIABLE.test(text));
  const neverExpands = product === "claude-desktop" || product === "zed";

  return text.replace(REFERENCE, (written: string, braced: string | undefined, bare: string | undefined) => {
    if (bare !== undefined && !takesBareNames) return written;
    const inner = braced ?? bare ?? "";
    const predefined = braced === undefined ? undefined : predefinedValue(braced, scope);
    if (predefined !== undefined) return predefined;

    const [, prefix, name, fallback] = ENVIRONMENT_VARIABLE.exec(inner) ?? [];
    if (name === undefined) {
      // What is left is no product's variable, but a shell's `${1}` or `${FILE%.txt}`.
      if (!EDITOR_VARIABLE.test(inner) && !/^(input|env|config|command):/.test(inner)) return written;
      return fail(`uses ${written}, which only the editor can fill in: write \${env:NAME}, and set NAME`);
    }
    const isOwn = prefix === undefined && ownNames.includes(name);
    if (isOwn && neverExpands) return written;
    const value = (Object.hasOwn(env, name) ? env[name] : undefined) ?? claudeValue(name, scope);
    if (value !== undefined) return value;
    if (fallback !== undefined) return expand(fallback, scope, fail);
    if (isOwn) return written;
    if (braced !== undefined || (/^[A-Z\d_]+$/.test(name) && !text.match(/\w\$/))) {
      return fail(`uses the variable ${name}, which is not set: set it, or write \${${name}:-default}`);
    }
    // This may be the tail of a password, so it is not quoted.
    return fail(
      "has a $ before a name that is not set: set it, or move a value with a $ in it to a variable",
    );
  });
}

function predefinedValue(name: string, { project, home }: Scope): string | undefined {
  switch (name) {
    case "workspaceFolder":
    case "workspaceRoot":
    case "cwd":
    case `workspaceFolder:${basename(project)}`:
      return project;
    case "workspaceFolderBasename":
      return basename(project);
    case "userHome":
      return home;
    case "pathSeparator":
    case "/":
      return sep;
    default:
      return undefined;
  }
}

/** The variables that Claude Code sets itself. */
function claudeValue(name: string, { project, fileFolder }: Scope): string | undefined {
  if (name === "CLAUDE_PROJECT_DIR") return project;
  return name === "CLAUDE_PLUGIN_ROOT" ? fileFolder : undefined;
}
