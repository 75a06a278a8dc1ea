// Joins the command's modules into a few files. Loading some 300 one by one is most of what a short command costs.
// The library is left as the compiler wrote it.
import { readFileSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { build } from "esbuild";

const FOLDER = "dist/cli";
/** The two that come as the most files. Every other package is loaded from where it is installed. */
const INLINED = ["zod", "@opentelemetry/api"];

const placing = {
  name: "placing",
  setup(bundle) {
    bundle.onResolve({ filter: /^[^./]/ }, ({ path, kind }) =>
      kind === "entry-point" || INLINED.includes(path) ? null : { path, external: true },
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
  await build({
    entryPoints: [`./${FOLDER}/main.js`],
    outdir: FOLDER,
    chunkNames: "bundled-[hash]",
    allowOverwrite: true,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "neutral",
    mainFields: ["module"],
    plugins: [placing],
    logLevel: "warning",
  });
  const licences = INLINED.map(
    (name) => `The command includes ${name}:\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`,
  );
  writeFileSync(`${FOLDER}/LICENSES.txt`, licences.join("\n"));
}
