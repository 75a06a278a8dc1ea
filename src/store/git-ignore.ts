// Keeps a store out of git. It holds every prompt in the clear, and often lies where an agent runs `git add -A`.
import { appendFileSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";

/** The one folder that is ours by its name. Any other is the user's, even if we made it. */
export const OWN_FOLDER = ".acp-retry";

/** What a store's files add to its name. */
const SUFFIXES = ["", "-wal", "-shm", "-journal", "-commits", ".replaced-*", ".partial-*"];

/**
 * Our own folder ignores itself. Elsewhere in a repository the store's files, and only those, are listed in
 * `.git/info/exclude`, which is never committed. `file` is a real path.
 */
export function keepOutOfGit(file: string): void {
  const isRoot = (folder: string): boolean => existsSync(join(folder, ".git"));
  try {
    let folder = dirname(file);
    while (!isRoot(folder) && basename(folder) !== OWN_FOLDER && folder !== dirname(folder))
      folder = dirname(folder);
    if (isRoot(folder)) exclude(folder, file);
    else if (basename(folder) === OWN_FOLDER) ignoreAll(folder);
  } catch {
    // A folder or a repository that we may not write to is no reason to refuse the store.
  }
}

function ignoreAll(folder: string): void {
  const path = join(folder, ".gitignore");
  // An empty one was cut short by a kill. One with rules is the user's choice.
  if (!statSync(path, { throwIfNoEntry: false })?.size) writeFileSync(path, "*\n", { mode: 0o600 });
}

function exclude(root: string, file: string): void {
  const name = relative(root, file).replaceAll(sep, "/");
  // A pattern cannot hold a line end, but `?` matches one.
  const pattern = `/${name.replace(/[\\*?[ ]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
  const path = join(gitFolderOf(root), "info", "exclude");
  const known = existsSync(path) ? readFileSync(path, "utf8").split(/\r?\n/) : [];
  const missing = SUFFIXES.map((suffix) => pattern + suffix).filter((line) => !known.includes(line));
  if (missing.length === 0) return;
  mkdirSync(dirname(path), { recursive: true });
  appendFileSync(path, `\n# A store of acp-retry, which holds prompts in the clear\n${missing.join("\n")}\n`);
}

/** In a submodule or a linked worktree, `.git` is a file that names the folder. Worktrees share one list. */
function gitFolderOf(root: string): string {
  const pointedTo = (file: string): string =>
    resolve(
      dirname(file),
      readFileSync(file, "utf8")
        .replace(/^gitdir: /, "")
        .trim(),
    );
  const dotGit = join(root, ".git");
  const own = statSync(dotGit).isFile() ? pointedTo(dotGit) : dotGit;
  if (!existsSync(join(own, "HEAD"))) throw new Error(`${dotGit} is no repository`);
  return existsSync(join(own, "commondir")) ? pointedTo(join(own, "commondir")) : own;
}
