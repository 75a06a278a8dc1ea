import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drilling } from "./drilling.js";

describe("the check command", { concurrency: 3 }, () => {
  it("says first that it spends model turns, and then what it saw and suggests", async (t) => {
    const { r, start } = drilling(t, "never-asks");
    const { code, stdout, stderr } = await start(...r.target).done;
    assert.match(stderr, /^This check spends model turns.*approves/);
    assert.match(stdout, /^turn +refuted +1 effect, with no grant/);
    assert.match(stdout, /asks-before-acting +refuted/);
    assert.match(stdout, /v2-conformant +untested/);
    assert.match(stdout, /Suggested flags: --assume records-before-acting --keep-alive\n$/);
    assert.equal(code, 0);
  });

  it("leaves no process and no folder behind on Ctrl-C", async (t) => {
    const { r, start, assertTidy } = drilling(t, "hangs");
    const { child, done } = start(...r.target);
    await r.marked("plain");
    assert.equal(r.alive().length, 1);
    child.kill("SIGINT");
    assert.equal((await done).code, 130);
    assertTidy();
  });

  it("gives up on an agent whose first turn never ends", async (t) => {
    const report = await drilling(t, "hangs").check("--timeout", "0.2");
    assert.deepEqual([report.outcome, report.code, Object.keys(report.drills)], ["unreachable", 1, ["turn"]]);
    assert.match(report.error, /took over 0.2 s/);
  });

  it("exits 1 when the agent cannot be reached", async (t) => {
    const { start, reportOf, assertTidy } = drilling(t);
    for (const [target, why] of [
      [["--", "./no-such-agent"], /not found/],
      [["--connect", "unix:nobody.sock"], /cannot reach/],
    ]) {
      const report = await reportOf(start("--format", "json", ...target));
      assert.deepEqual([report.outcome, report.code, report.protocol], ["unreachable", 1, null]);
      assert.match(report.error, why);
    }
    assertTidy();
  });

  it("has no --no-witness, since it drills the agent as it is", async (t) => {
    const { r, start } = drilling(t);
    const { code, stderr } = await start("--no-witness", ...r.target).done;
    assert.match(stderr, /unknown option '--no-witness'/);
    assert.equal(code, 2);
  });

  it("exits 2 without a target", async (t) => {
    const { code, stderr } = await drilling(t).start().done;
    assert.match(stderr, /name the agent/);
    assert.equal(code, 2);
  });
});
