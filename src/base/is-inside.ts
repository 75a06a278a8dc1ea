import { isAbsolute, relative, sep } from "node:path";

/** A folder is inside itself. It compares the paths as written, and follows no link. */
export function isInside(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return !isAbsolute(way) && way.split(sep)[0] !== "..";
}
