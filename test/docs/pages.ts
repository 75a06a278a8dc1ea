import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const read = (path) => readFileSync(join(ROOT, path), "utf8");

const pagesIn = (folder) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

export const MANUAL = ["README.md", ...pagesIn("docs")];
export const PAGES = [".", "bench", "docs", "spec"].flatMap(pagesIn);

const blocksIn = (text) =>
  [...text.matchAll(/^```(.*?)\n(.*?)^```/gms)].map(([, language, code]) => ({ language, code }));

/** The samples from this heading on need Postgres and Temporal. */
const CLUSTER = "\n## Postgres\n";

export const samplesIn = (page) => blocksIn(read(page).split(CLUSTER)[0]);
export const clusterSamples = () => blocksIn(read("docs/production.md").split(CLUSTER)[1]);
