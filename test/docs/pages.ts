import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const read = (path) => readFileSync(join(ROOT, path), "utf8");

export const PAGES = ["README.md"].concat(
  ["docs", "spec"].flatMap((folder) =>
    readdirSync(join(ROOT, folder))
      .filter((name) => name.endsWith(".md"))
      .map((name) => `${folder}/${name}`),
  ),
);

export const samplesIn = (page) =>
  [...read(page).matchAll(/^```(\S*)\n(.*?)^```/gms)].map(([, language, code]) => ({ language, code }));
