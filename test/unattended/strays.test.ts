// An orphan in the session's folder may be the turn's command, and no later run may forget it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { LINUX } from "../process/shell-agent.js";
import { prompts, rig } from "../rig/rig.js";

const VERIFY = ["--verify", "echo done"];
const TURN = ["save", "tool:in_progress", "mark:begun", "await:go"];

/** Starts a run, and a stray once its turn has begun. The stray lives for as long as the file "stay". */
async function withStray(r) {
  const run = r.startRun(prompts("a1"), ...VERIFY);
  await r.marked("begun");
  writeFileSync(r.books.path("stay"), "");
  const script = "setsid sh -c 'while [ -e stay ]; do sleep 0.1; done' &";
  execFileSync("sh", ["-c", script], { cwd: r.folder, stdio: "ignore" });
  return run;
}

const stateAfterRun = async (r) => (await r.run(prompts("a1"), ...VERIFY)).a1.state;

describe("verify waits for a stray", { ...LINUX, concurrency: 2 }, () => {
  it("however often a killed run is started again", async (t) => {
    const r = rig(t, { a1: [TURN] });
    const run = await withStray(r);
    run.child.kill("SIGKILL");
    await run.done;
    assert.deepEqual([await stateAfterRun(r), await stateAfterRun(r)], ["interrupted", "interrupted"]);
    rmSync(r.books.path("stay"));
    assert.equal(await stateAfterRun(r), "completed");
  });

  it("of an agent that was left running after an error, and stopped with its run", async (t) => {
    const r = rig(t, { capabilities: {}, a1: [[...TURN, "error:-32603"]] });
    const run = await withStray(r);
    r.mark("go");
    await run.done;
    assert.equal(await stateAfterRun(r), "interrupted");
    rmSync(r.books.path("stay"));
    assert.equal(await stateAfterRun(r), "completed");
  });
});
