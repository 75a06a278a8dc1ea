// The file writes that we do for an agent that has no hooks, so that each is recorded before it happens.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import type { ToolUse } from "../agents/profile.js";
import { isInside } from "../base/is-inside.js";
import { readIfThere } from "./spool.js";

/** Enough to tell two places in a file apart. */
const CONTEXT_LINES = 3;

/** Follows links, and throws for a file outside the folder: the agent's sandbox does not bind us. */
export function realPathInside(path: string, folder: string): string {
  const real = fs.existsSync(path)
    ? fs.realpathSync(path)
    : join(fs.realpathSync(dirname(path)), basename(path));
  if (!isInside(real, fs.realpathSync(folder))) throw new Error(`${path} is outside ${folder}`);
  return real;
}

/**
 * The input is the change and the lines after it, and not the whole text. An edit that adds a line gives another
 * text each time that it is made, and must still be known as the same edit.
 */
export function changeOf(path: string, content: string): ToolUse {
  const [before, after] = [(readIfThere(path) ?? "").split("\n"), content.split("\n")];
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  while (head < shorter && before[head] === after[head]) head++;
  let tail = 0;
  while (tail < shorter - head && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const changed = (lines: string[]): string[] => lines.slice(head, lines.length - tail);
  const next = after.slice(after.length - tail).slice(0, CONTEXT_LINES);
  const input = { path, removed: changed(before), added: changed(after), next };
  return { kind: "edit", title: `Write ${path}`, input, edits: [{ path, apply: () => content }] };
}

/** As Gemini does it: by a rename, so that a crash leaves no half file, unless that would break a hard link. */
export function replaceFile(path: string, content: string): void {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (stats !== undefined) fs.accessSync(path, fs.constants.W_OK);
  if (stats !== undefined && stats.nlink > 1) {
    fs.writeFileSync(path, content);
    return;
  }
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    fs.writeFileSync(temporary, content, { flag: "wx", mode: stats?.mode ?? 0o666 });
    if (stats !== undefined) fs.chmodSync(temporary, stats.mode);
    fs.renameSync(temporary, path);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}
