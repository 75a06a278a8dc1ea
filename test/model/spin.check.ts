// The models of the ledger and of the action boundary in spec/model.pml, checked by spin. `npm run test:model` runs this.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, before, it } from "node:test";

const MODEL = resolve(import.meta.dirname, "../../spec/model.pml");
const scratch = mkdtempSync(join(tmpdir(), "acp-retry-model-"));

before(() => {
  for (const [command, flag] of [
    ["spin", "-V"],
    ["cc", "--version"],
  ]) {
    assert.ok(
      spawnSync(command, [flag]).status === 0,
      `The model check needs \`${command}\` on the PATH. On Debian or Ubuntu: apt-get install spin gcc`,
    );
  }
});
after(() => rmSync(scratch, { recursive: true, force: true }));

/** Builds spin's verifier and returns its report. It exits with 0 whatever it finds. */
function search({ spin = [], cc, pan = [] }: { spin?: string[]; cc: string[]; pan?: string[] }) {
  const cwd = mkdtempSync(join(scratch, "search-"));
  const run = (command: string, ...args: string[]) =>
    execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });
  cpSync(MODEL, join(cwd, "model.pml"));
  // -o3 keeps statements apart: merged ones are missing from the list of unreached code.
  run("spin", "-o3", ...spin, "-a", "model.pml");
  run("cc", "-O1", "-w", ...cc, "-o", "pan", "pan.c");
  return run("./pan", ...pan);
}

/** A search that ran out of depth or memory also reports "errors: 0". */
function assertExhaustive(report: string) {
  assert.match(report, /^Full statespace search/m);
  assert.doesNotMatch(report, /depth too small|out of memory|MEMLIM|VECTORSZ|too many processes/);
}

function assertClean(report: string) {
  assertExhaustive(report);
  assert.match(report, /errors: 0$/m);
  assert.doesNotMatch(report, /Search not completed/);
}

const captures = (report: string, pattern: RegExp) => [...report.matchAll(pattern)].map(([, text]) => text);
const figures = (report: string) =>
  `${captures(report, /(\S+) states, stored/g)} states, depth ${captures(report, /depth reached (\d+)/g)}`;

const MODELS = [
  {
    name: "the ledger",
    spin: [],
    properties: ["at_most_once", "safe_is_true", "cancel_is_true", "done_is_true", "hold_is_needed"],
  },
  {
    name: "the action boundary",
    spin: ["-DACTIONS"],
    properties: ["at_most_once", "done_is_true", "hold_is_needed"],
  },
];

for (const { name, spin, properties } of MODELS) {
  it(`${name} keeps every property and never deadlocks, with no dead code in the model`, (t) => {
    const report = search({ spin, cc: ["-DSAFETY"] });
    assertClean(report);
    assert.match(report, /assertion violations\s+\+/);
    assert.match(report, /invalid end states\s+\+/);
    // Only a broken property leads to its assertion, or to the end of the process that watches them.
    assert.deepEqual(captures(report, /model\.pml:\d+, state \d+, "(.*)"/g), [
      ...properties.map((property) => `assert(${property})`),
      "-end-",
    ]);
    t.diagnostic(figures(report));
  });

  it(`${name} never goes round for ever`, (t) => {
    const report = search({ spin, cc: ["-DNP"], pan: ["-l"] });
    assertClean(report);
    assert.match(report, /non-progress cycles\s+\+/);
    t.diagnostic(figures(report));
  });
}

// A false verdict is the first harm each time. The ledger's key still stops a second effect,
// unless the record of the first one is lost.
const FALSE_VERDICT = ["safe_is_true", "cancel_is_true"];
const SECOND_EFFECT = [...FALSE_VERDICT, "at_most_once", "done_is_true"];
const SECOND_ACTION = ["at_most_once", "done_is_true"];

for (const [rule, flags, broken] of [
  ["fencing", "-DNO_FENCE", FALSE_VERDICT],
  ["the client's commit before it writes", "-DNO_COMMIT_BEFORE_WRITE", FALSE_VERDICT],
  ["the ledger's commit before it runs", "-DNO_COMMIT_BEFORE_RUN", SECOND_EFFECT],
  ["the ledgerId check", "-DNO_LEDGER_ID_CHECK", SECOND_EFFECT],
  ["the commit before an action is allowed", "-DACTIONS -DNO_COMMIT_BEFORE_ANSWER", SECOND_ACTION],
  ["the guard", "-DACTIONS -DNO_GUARD", SECOND_ACTION],
  ["proof that the hooks are on", "-DACTIONS -DNO_PROOF", SECOND_ACTION],
  ["the wait for a kept command", "-DACTIONS -DNO_WAIT_FOR_KEEPER", SECOND_ACTION],
] as const) {
  it(`without ${rule}, one fault breaks ${broken.join(", ")}`, (t) => {
    // -c0 goes on past the first counterexample, so the result does not depend on the search order.
    const report = search({ spin: [...flags.split(" "), "-DFAULTS=1"], cc: ["-DSAFETY"], pan: ["-c0"] });
    assertExhaustive(report);
    assert.deepEqual(new Set(captures(report, /^pan:\d+: assertion violated (\w+)/gm)), new Set(broken));
    assert.doesNotMatch(report, /^pan:\d+: invalid end state/m);
    t.diagnostic(figures(report));
  });
}
