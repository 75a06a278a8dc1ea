// Files of JSON lines in a test's folder. The agent writes them and the test reads them, so that effects are
// counted outside the product.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export function booksIn(folder) {
  const path = (name) => join(folder, name);
  const text = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : "");
  return {
    path,
    text,
    add: (name, value) => appendFileSync(path(name), `${JSON.stringify(value)}\n`),
    lines: (name) =>
      text(name)
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
