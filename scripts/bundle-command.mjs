// Joins the command's modules into a few files. Loading some 300 one by one is most of what a short command costs.
// The library is left as the compiler wrote it.
import { readFileSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { build } from "esbuild";
import { licencesIn } from "./licences.mjs";

const FOLDER = "dist/cli";
/** What each `run` and `proxy` needs. Every other package is loaded from where it is installed. */
const INLINED = [
  "@opentelemetry/api",
  "commander",
  "cross-spawn",
  "csv-parse/sync",
  "fastest-levenshtein",
  "jsonc-parser",
  "picocolors",
  "yocto-spinner",
  "zod",
];
/** Those of them that are CommonJS ask for Node's own modules with `require`. */
const REQUIRE =
  'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);';

const placing = {
  name: "placing",
  setup(bundle) {
    bundle.onResolve({ filter: /^[^./]/ }, ({ path, importer }) =>
      importer.includes("node_modules") || INLINED.includes(path) ? null : { path, external: true },
    );
    // A module that finds another program beside itself must still look from where it was.
    bundle.onLoad({ filter: /\.js$/ }, ({ path }) => {
      const own = JSON.stringify(`./${relative(FOLDER, path).replaceAll("\\", "/")}`);
      return {
        contents: readFileSync(path, "utf8").replaceAll(
          "import.meta.url",
          `new URL(${own}, import.meta.url).href`,
        ),
      };
    });
  },
};

export async function bundleCommand() {
  const { metafile } = await build({
    entryPoints: [`./${FOLDER}/main.js`],
    outdir: FOLDER,
    chunkNames: "bundled-[hash]",
    allowOverwrite: true,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    mainFields: ["module", "main"],
    banner: { js: REQUIRE },
    metafile: true,
    plugins: [placing],
    logLevel: "warning",
  });
  writeFileSync(`${FOLDER}/LICENSES.txt`, licencesIn(metafile, "The command"));
}
