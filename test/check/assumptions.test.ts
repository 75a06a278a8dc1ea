import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drilling } from "./drilling.js";

const V2 = ["--protocol", "2"];
const refutedIn = ({ assumptions }) =>
  Object.keys(assumptions).filter((name) => assumptions[name] === "refuted");

describe("check, on an agent with no ledger", { concurrency: 3 }, () => {
  it("refutes nothing on one that keeps all three assumptions, and suggests them", async (t) => {
    const { r, check } = drilling(t);
    const report = await check(...V2);
    assert.deepEqual(Object.values(report.assumptions), Array(3).fill("not-refuted"), report.stderr);
    assert.equal(
      report.flags.join(" "),
      "--protocol 2 --assume records-before-acting,asks-before-acting,v2-conformant " +
        "--on-interrupted continue --keep-alive",
    );
    assert.equal(report.code, 0);
    assert.ok(!r.books.lines("answers").includes("allow_always"));
  });

  for (const [flaw, assumption, drill, flags] of [
    ["saves-late", "records-before-acting", "kill-at-effect", []],
    ["ignores-denial", "asks-before-acting", "deny", []],
    ["ignores-keys", "v2-conformant", "repeat-key", V2],
    ["forgets-keys", "v2-conformant", "load", V2],
  ]) {
    it(`refutes ${assumption} alone on one that ${flaw.replace("-", " ")}`, async (t) => {
      const report = await drilling(t, flaw).check(...flags);
      assert.deepEqual(refutedIn(report), [assumption], report.stderr);
      assert.equal(report.drills[drill].outcome, "refuted");
      assert.ok(!report.flags.join(" ").includes(assumption));
      assert.equal(report.flags.includes("continue"), assumption !== "asks-before-acting");
      assert.equal(report.code, 0, "it promised nothing");
    });
  }

  it("refutes v2-conformant on one that acts and answers with an error", async (t) => {
    const report = await drilling(t, "acts-and-errs").check(...V2);
    assert.equal(report.assumptions["v2-conformant"], "refuted", report.stderr);
    assert.match(report.drills.turn.seen, /answered with an error/);
  });

  for (const flaws of [["idle"], ["idle", "ledger"]]) {
    it(`passes no turn of one that does nothing (${flaws})`, async (t) => {
      const report = await drilling(t, ...flaws).check();
      const passed = report.named("passed").filter((name) => name !== "repeat-session-key");
      assert.deepEqual(passed, [], report.stderr);
      assert.deepEqual(Object.values(report.assumptions), Array(3).fill("untested"));
      assert.deepEqual([report.outcome, report.code, report.flags], ["inconclusive", 6, []]);
    });
  }
});
