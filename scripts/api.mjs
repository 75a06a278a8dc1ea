// Writes the report of the public API into api/, or with --check fails if that is out of date. It reads dist.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { CompilerState, Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { buildProgram } from "../dist/cli/program.js";

const scratch = mkdtempSync(join(tmpdir(), "acp-retry-api-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

const entries = Object.entries(JSON.parse(readFileSync("package.json", "utf8")).exports)
  .filter(([, { types }]) => types !== undefined)
  .map(([path, { types }]) => ({
    name: join("acp-retry", path).replaceAll("/", "-"),
    types: resolve(types),
  }));

function configFor({ name, types }) {
  const compilerOptions = { module: "nodenext", target: "es2023", types: ["node"], skipLibCheck: true };
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [types] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: scratch,
        reportTempFolder: join(scratch, "temp"),
        includeForgottenExports: true,
      },
    },
  });
}

function typeReports() {
  const configs = entries.map(configFor);
  const compilerState = CompilerState.create(configs[0], {
    additionalEntryPoints: entries.map(({ types }) => types),
  });
  const messageCallback = (message) => Object.assign(message, { handled: true });
  const listed = new Set();
  return entries.flatMap(({ name }, at) => {
    Extractor.invoke(configs[at], { compilerState, localBuild: true, messageCallback });
    const [, types] = /```ts\n(.*)```/s.exec(readFileSync(join(scratch, `${name}.api.md`), "utf8"));
    const declarations = types
      .replace(/^ *(\/\/|import |readonly meaning:).*\n/gm, "")
      .replace(/: "[A-Z].*";$/gm, ": string;")
      .replace(/\n+/g, "\n")
      .trim()
      .split(/\n(?=\w)/);
    // A type that several entries refer to is listed under the first.
    const fresh = declarations.filter((each) => each.startsWith("export") || !listed.has(each));
    for (const each of declarations) listed.add(each.replace(/^export /, ""));
    return [`\n// ${name}`, ...fresh];
  });
}

async function commandReport() {
  const { program } = await buildProgram([]);
  const describe = ({ flags, argChoices, defaultValue }) =>
    `  ${flags}${argChoices ? ` (${argChoices.join("|")})` : ""}${defaultValue === undefined ? "" : ` = ${defaultValue}`}`;
  return [
    "command.txt",
    [program, ...program.commands].flatMap((command) => [
      command.name(),
      ...command.options.map(describe).sort(),
    ]),
  ];
}

mkdirSync("api", { recursive: true });
for (const [name, lines] of [["types.txt", typeReports()], await commandReport()]) {
  const [path, report] = [join("api", name), `${lines.join("\n").trim()}\n`];
  if (!process.argv.includes("--check")) writeFileSync(path, report);
  else if (readFileSync(path, "utf8") !== report) {
    console.error(
      `${path} is out of date. What it lists must keep working. For an addition, run: npm run api`,
    );
    process.exitCode = 1;
  }
}
