// The patch format of Codex's `apply_patch`, which OpenCode also has.
import type { FileEdit, ToolUse } from "./profile.js";

const SECTION =
  /^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to):(.+)\n?((?:(?![ \t]*\*\*\* ).*\n)*)/gm;

/** `locate` makes a path absolute. */
export function patchUse(patch: string, locate: (path: string) => string): ToolUse {
  const edits = Array.from(patch.matchAll(SECTION), ([, verb, path = "", body = ""]): FileEdit => {
    const apply = (before: string): string | undefined => {
      if (verb === "Add File") return linesOf(body, "+");
      return verb === "Update File" ? updated(before, body) : undefined;
    };
    return { path: locate(path.trim()), apply };
  });
  const paths = edits.map(({ path }) => path);
  return { kind: "edit", title: `Patch ${paths.join(", ")}`, input: { patch, paths }, edits };
}

/** The agents also match loosely. Then this foresees nothing, or a text that the file will not have. */
function updated(before: string, body: string): string | undefined {
  let text = before;
  let from = 0;
  for (const hunk of body.split(/^@@.*\n/m).filter((each) => each !== "")) {
    const [old, replacement] = [linesOf(hunk, " -"), linesOf(hunk, " +")];
    const at = old === "" ? text.length : text.indexOf(old, from);
    if (at === -1) return undefined;
    text = text.slice(0, at) + replacement + text.slice(at + old.length);
    from = at + replacement.length;
  }
  return text === before ? undefined : text;
}

/** The lines that begin with one of these marks, without it. */
function linesOf(body: string, marks: string): string {
  const lines = body.split("\n").slice(0, -1);
  return lines.flatMap((line) => (marks.includes(line[0] ?? " ") ? `${line.slice(1)}\n` : [])).join("");
}
