import assert from "node:assert/strict";
import { it } from "node:test";
import { buildProgram } from "../../src/cli/program.js";
import { MANUAL, read } from "./pages.js";

/** Flags of agents, npm and git, which the pages also name. */
const OF_OTHERS = ["--acp", "--model", "--pure", "--ignore-scripts", "--force"];

const { program } = await buildProgram([]);
const manual = MANUAL.map(read).join("\n");
const named = new Set(manual.match(/(?<![\w#-])--[a-z][a-z\d-]*/g));
const flags = new Set(
  [program, ...program.commands]
    .flatMap(({ options }) => options)
    .filter(({ hidden, long }) => !hidden && long !== "--version")
    .map(({ long }) => long),
).add("--help");

it("the manual names every command and flag", () => {
  const commands = program.commands.map((command) => command.name());
  assert.ok(commands.includes("run"));
  assert.deepEqual(
    commands.filter((name) => !new RegExp(`\`${name}[ \`]`).test(read("docs/command.md"))),
    [],
  );
  assert.deepEqual(
    [...flags].filter((flag) => !named.has(flag)),
    [],
  );
});

it("every flag that the manual names exists", () => {
  assert.deepEqual(
    [...named].filter((flag) => !flags.has(flag) && !OF_OTHERS.includes(flag)),
    [],
  );
});
