import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { it } from "node:test";

/** The spec's JSON Schema is made from all that this exports. */
const SCHEMAS = "src/acp/extension.ts";
const ROOT = new URL("../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, ROOT), "utf8");
const files = ["src", "test", "scripts", "bench"].flatMap((folder) =>
  readdirSync(new URL(folder, ROOT), { recursive: true })
    .filter((name) => /\.(tsx?|mjs)$/.test(name))
    .map((name) => ({ path: `${folder}/${name}`, code: read(`${folder}/${name}`) })),
);
const entries = Object.values(JSON.parse(read("package.json")).exports).map(({ default: built }) =>
  built?.replace(/^\.\/dist(.*)js$/, "src$1ts"),
);

it("every export of the source is used by another file, or is in an entry", () => {
  const words = files.map(({ code }) => new Set(code.match(/[\w$]+/g)));
  const exported = files.flatMap(({ path, code }, at) =>
    path.startsWith("src") && path.endsWith(".ts") && !entries.includes(path) && path !== SCHEMAS
      ? [
          ...code.matchAll(
            /^export (?:async )?(?:abstract )?(const|function\*?|class|interface|type) (\w+)/gm,
          ),
        ].map(([, kind, name]) => ({ path, at, kind, name }))
      : [],
  );
  assert.ok(exported.length > 100);
  const isUsed = ({ at, kind, name }) =>
    words.some((set, other) => other !== at && set.has(name)) ||
    // A type may be exported for the sake of a signature that names it.
    (["interface", "type"].includes(kind) && files[at].code.split(new RegExp(`\\b${name}\\b`)).length > 2);
  assert.deepEqual(
    exported.filter((each) => !isUsed(each)).map(({ path, name }) => `${path}: ${name}`),
    [],
  );
});
