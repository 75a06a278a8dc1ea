import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { serve } from "../rig/serving.js";
import { drilling } from "./drilling.js";

describe("check, on an agent that advertises the extension", { concurrency: 3 }, () => {
  for (const protocol of ["1", "2"]) {
    it(`passes withLedger on v${protocol}`, async (t) => {
      const report = await drilling(t, "ledger").check("--protocol", protocol);
      assert.deepEqual(report.named("passed"), Object.keys(report.drills), report.stderr);
      assert.deepEqual([report.code, report.extension, report.protocol], [0, true, `ACP ${protocol}`]);
    });

    it(`passes serve on v${protocol}, and says what it could not test`, async (t) => {
      const { r, start, reportOf } = drilling(t);
      const { address } = await serve(r);
      // Nothing will kill this agent, so its last turn must not wait for that.
      r.mark("go on");
      const report = await reportOf(start("--format", "json", "--protocol", protocol, "--connect", address));
      assert.deepEqual(report.named("skipped"), ["kill"], report.stderr);
      assert.deepEqual(report.named("failed"), []);
      for (const name of ["repeat-key", "late-copy", "cancel-twice", "load", "cut-at-permission"])
        assert.equal(report.drills[name].outcome, "passed", report.stderr);
      assert.equal(report.assumptions["records-before-acting"], "untested");
      assert.equal(report.code, 0);
    });
  }

  // Flaws that show in different drills share an agent, since each check starts it five times.
  for (const [what, flaws, failures] of [
    ["forgets, and keeps its id", ["forgets", "keeps-id"], { load: /kept its id, and forgot/ }],
    [
      "rewords a repeat, and has a new id after each restart",
      ["rewords", "forgets"],
      { "repeat-key": /other text/, load: /another id/ },
    ],
    [
      "runs a repeat again, does not fence, and lets a cancel hit another prompt",
      ["reruns", "no-fencing", "cancels-any"],
      {
        "repeat-key": /ran again: 2 effects/,
        "late-copy": /no fencing/,
        load: /took an attempt that it had called absent/,
        "cancel-twice": /ended the next/,
      },
    ],
  ]) {
    it(`fails a ledger that ${what}`, async (t) => {
      const report = await drilling(t, "ledger", ...flaws).check();
      for (const [drill, seen] of Object.entries(failures)) {
        assert.equal(report.drills[drill].outcome, "failed", report.stderr);
        assert.match(report.drills[drill].seen, seen);
      }
      assert.equal(report.drills.turn.outcome, "passed");
      assert.deepEqual([report.outcome, report.code, report.flags], ["failed", 1, []]);
    });
  }
});
