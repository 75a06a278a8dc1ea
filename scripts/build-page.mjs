// Builds the web page with all of its libraries in it, so that a browser fetches nothing from outside.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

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
  const folders = Object.keys(metafile.inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  writeFileSync(`${FOLDER}/LICENSES.txt`, [...new Set(folders)].sort().map(licenceOf).join("\n"));
}

function licenceOf(folder) {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `The page includes ${name}:\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : `${license}\n`}`;
}
