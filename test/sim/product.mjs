// Loads a scratch copy of the built product, in which the operating system is replaced and a bug may be planted.
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { globals } from "./stand-ins.mjs";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const STAND_INS = JSON.stringify(new URL("stand-ins.mjs", import.meta.url).href);

/** All else is the product's own code. */
const REPLACED = {
  "process/child.js": ["spawnLink"],
  "process/process-tree.js": ["newProcessRecord", "stopOrphan"],
  "process/host.js": ["ownProcess", "processStateOf"],
  "store/open-store.js": ["openStore"],
};
const REPLACED_BUILT_INS = { "node:crypto": ["randomUUID"], "node:timers/promises": ["setTimeout"] };

const USED = [
  ...["api/open-outbox.js", "store/local-store.js", "store/memory-tables.js", "store/ledger-rules.js"],
  ...["ledger/serve/server.js", "ledger/ledger.js", "ledger/gateway.js", "ledger/client-end.js"],
  ...["core/ledger.js", "core/errors.js"],
];

export async function loadProduct(bug = null) {
  const scratch = mkdtempSync(join(tmpdir(), "acp-retry-sim-"));
  try {
    const sources = readBuild();
    for (const edit of bug?.edits ?? []) plant(sources, bug.name, edit);
    cpSync(join(ROOT, "package.json"), join(scratch, "package.json"));
    symlinkSync(join(ROOT, "node_modules"), join(scratch, "node_modules"), "junction");
    const dist = join(scratch, "dist");
    cpSync(join(ROOT, "dist"), dist, { recursive: true, filter: (path) => !/\.(js|ts)$/.test(path) });
    writeCopy(dist, sources);
    const modules = await Promise.all(USED.map((file) => import(pathToFileURL(join(dist, file)).href)));
    return Object.assign({}, ...modules);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function readBuild() {
  const files = readdirSync(join(ROOT, "dist"), { recursive: true }).filter((file) => file.endsWith(".js"));
  return new Map(
    files.map((file) => [file.replaceAll("\\", "/"), readFileSync(join(ROOT, "dist", file), "utf8")]),
  );
}

function plant(sources, name, { file, find, put }) {
  const found = [...(sources.get(file) ?? "").matchAll(new RegExp(find, "g"))].length;
  if (found !== 1)
    throw new Error(`the bug ${name} no longer applies: ${find} has ${found} matches in ${file}`);
  sources.set(file, sources.get(file).replace(find, put));
}

function writeCopy(dist, sources) {
  const overlay = (real, names) => `export * from "${real}"; export { ${names} } from ${STAND_INS};`;
  const builtIns = Object.entries(REPLACED_BUILT_INS).map(([id, names]) => {
    const path = join(dist, `${id.replace(/\W/g, "-")}.js`);
    writeFileSync(path, overlay(id, names));
    return [`"${id}"`, JSON.stringify(pathToFileURL(path).href)];
  });
  // On the first line, so that a stack trace has the line numbers of dist.
  const shadows = `import { globals as $ } from ${STAND_INS}; const { ${Object.keys(globals)} } = $;`;
  for (const [file, source] of sources) {
    const text = builtIns.reduce((all, [id, url]) => all.replaceAll(id, url), source.replace(/^#!.*/, ""));
    writeFileSync(join(dist, file in REPLACED ? `${file}.real.js` : file), shadows + text);
  }
  for (const [file, names] of Object.entries(REPLACED)) {
    const missing = names.find((name) => !sources.get(file)?.includes(`function ${name}(`));
    if (missing) throw new Error(`${file} no longer has ${missing}, which the simulation stands in for`);
    writeFileSync(join(dist, file), overlay(`./${basename(file)}.real.js`, names));
  }
}
