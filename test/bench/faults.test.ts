import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, it } from "node:test";
import { pathOf, start } from "../../bench/faults/processes.mjs";
import { KINDS, STAGES, scheduleOf } from "../../bench/faults/schedule.mjs";
import { breachesIn, outcomesOf, tally } from "../../bench/faults/tally.mjs";
import { booksIn } from "../rig/books.mjs";

/** Its first five faults are of all four kinds, and fall on both sides of the effect. */
const SEED = "334";

const bench = (...args) => start([process.execPath, pathOf("run.mjs"), ...args]).done;
const promptsOf = (seed, faults) => scheduleOf(seed, faults).flatMap(({ prompts }) => prompts);

async function rowOf(name) {
  const { code, stdout, stderr } = await bench("--faults", "5", "--seed", SEED, "--only", name);
  assert.equal(code, 0, stderr);
  const cells = stdout.split("\n")[4].split("|").slice(2, -1).map(Number);
  const [faults, lost, twice, held, completed] = cells;
  assert.deepEqual([faults, lost + twice + held + completed], [5, 10], stdout);
  return { lost, twice, held };
}

describe("the fault benchmark", { concurrency: 3 }, () => {
  it("sees the bare SDK lose prompts", async () => {
    const { lost, twice } = await rowOf("sdk");
    assert.deepEqual([lost > 0, twice], [true, 0]);
  });

  it("sees blind retry act twice", async () => {
    const { lost, twice } = await rowOf("blind");
    assert.deepEqual([lost, twice > 0], [0, true]);
  });

  it("sees load-and-compare lose a prompt that was saved and never acted on", async () => {
    assert.ok((await rowOf("compare")).lost > 0);
  });

  it("sees acp-retry do neither, and hold fewer with a ledger", async () => {
    const [plain, ledger] = await Promise.all([rowOf("default"), rowOf("ledger")]);
    assert.deepEqual([plain.lost, plain.twice, ledger.lost, ledger.twice], [0, 0, 0, 0]);
    assert.ok(ledger.held < plain.held);
  });

  it("sees acp-retry hold nothing with continue and verify", async () => {
    assert.deepEqual(await rowOf("verify"), { lost: 0, twice: 0, held: 0 });
  });

  it("sees a witnessed agent hold fewer by default", async () => {
    const [plain, witnessed] = await Promise.all([rowOf("default"), rowOf("gemini")]);
    assert.deepEqual([witnessed.lost, witnessed.twice], [0, 0]);
    assert.ok(witnessed.held < plain.held);
  });

  it("sees acp-retry lose nothing in an outage, and hold nothing that was refused as safe", async () => {
    const { code, stdout, stderr } = await bench("--outage", "2", "--prompts", "5", "--only", "default");
    assert.equal(code, 0, stderr);
    const [sends, ...columns] = stdout.split("\n")[5].split("|").slice(2, -1).map(Number);
    assert.ok(sends > 0, stdout);
    assert.deepEqual(columns, [0, 0, 0, 5]);
  });

  it("refuses a client that it does not know", async () => {
    const { code, stderr } = await bench("--only", "nobody");
    assert.equal(code, 2);
    assert.match(stderr, /--only takes one or more of: sdk,/);
  });
});

describe("the fault schedule", () => {
  it("depends on its seed, and a short one is a prefix of a long one", () => {
    assert.deepEqual(promptsOf("1", 12), promptsOf("1", 1000).slice(0, 24));
    assert.notDeepEqual(promptsOf("1", 12), promptsOf("2", 12));
  });

  it("has each kind at each stage, but for an error after the answer", () => {
    const pairs = promptsOf("1", 10_000).flatMap(({ fault }) =>
      fault ? `${fault.kind} ${fault.stage}` : [],
    );
    assert.equal(new Set(pairs).size, Object.keys(KINDS).length * STAGES.length - 1);
  });
});

it("counts a held prompt as a breach unless it acted exactly once in the end", (t) => {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-test-"));
  t.after(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "c"));
  const books = booksIn(folder);
  for (const key of ["never", "once", "twice"]) books.add("held", key);
  for (const key of ["once", "twice", "twice", "plain"]) books.add("c/effects", key);
  const prompts = ["never", "once", "twice", "plain"].map((key) => ({ key, fault: null }));

  const outcomes = outcomesOf(folder, [{ name: "c", prompts }]);
  assert.deepEqual(tally(outcomes), { faults: 0, lost: 1, twice: 1, held: 1, completed: 1, unanswered: 1 });
  assert.deepEqual(breachesIn(outcomes), ["never was lost (no fault)", "twice acted twice (no fault)"]);
});
