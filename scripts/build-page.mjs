// Builds the web page with all of its libraries in it, so that a browser fetches nothing from outside.
import { writeFileSync } from "node:fs";
import { build } from "esbuild";
import { licencesIn } from "./licences.mjs";

const FOLDER = "dist/ui/assets";

export async function buildPage() {
  const { metafile } = await build({
    entryPoints: { page: "src/ui/page/main.tsx", icon: "src/ui/page/icon.svg" },
    outdir: FOLDER,
    loader: { ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    metafile: true,
    logLevel: "warning",
  });
  writeFileSync(`${FOLDER}/LICENSES.txt`, licencesIn(metafile, "The page"));
}
