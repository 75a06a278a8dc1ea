import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, it } from "node:test";
import { assertHas, prompts, rig, until } from "../rig/rig.js";

/** All round a turn. "An answer" is ours to a permission request, so before it the request is open. */
const POINTS = ["before", "after"].flatMap((when) => [
  ...["initialize", "session/prompt", "an answer"].map((what) => [`${when} ${what}`, 1]),
  ...[2, 4, 5, 6, 7, 8, 9].map((nth) => [`${when} commit`, nth]),
]);

/** The servers whose command line names this test's folder, which only this test can have started. */
function serversOf(r) {
  const rows = spawnSync("ps", ["axww", "-o", "pid=,command="], { encoding: "utf8" }).stdout.split("\n");
  return rows
    .filter((row) => row.includes(" serve ") && row.includes(r.folder))
    .map((row) => Number.parseInt(row, 10));
}

function keptAlive(t, script) {
  t.after(() => {
    for (const pid of serversOf(r)) process.kill(pid, "SIGKILL");
  });
  const r = rig(t, script);
  return r;
}

describe("--keep-alive", { concurrency: 3 }, () => {
  it("leaves nothing held and sends nothing twice over 100 SIGKILLs of run", async (t) => {
    const r = keptAlive(t, {
      turn: ["save", "say:one ", "tool:pending", "ask", "act", "tool:completed", "say:two"],
    });
    const preload = ["--import", new URL("../rig/crash-point.mjs", import.meta.url).href];
    const keys = [];
    const runOf = (options) =>
      r.start(
        ["run", r.inbox(prompts(...keys)), "--keep-alive", "--approve-all", "--format", "json", ...r.target],
        options,
      ).done;
    await runOf();
    // Each run has a fresh prompt to send, so that it comes to the step at which it is to die.
    for (let kills = 0; kills < 100; kills = r.books.lines("crashes").length) {
      const [CRASH_AT, CRASH_NTH] = POINTS[kills % POINTS.length];
      keys.push(`${"abc"[keys.length % 3]}${keys.length}`);
      await runOf({ node: preload, env: { CRASH_AT, CRASH_NTH } });
      assert.ok(keys.length < 200, `no run comes to ${CRASH_AT}, number ${CRASH_NTH}`);
    }
    const { code, lines } = await runOf();
    assert.equal(code, 0);
    for (const record of lines()) assertHas(record, { state: "completed", text: "one \n\ntwo" });
    assert.deepEqual([r.sent().sort(), r.effects().sort()], [keys.toSorted(), keys.toSorted()]);
    const crashes = r.books.lines("crashes");
    t.diagnostic(`${crashes.length} kills in ${keys.length} prompts, ${r.starts()} start of the agent`);
  });

  it("pauses in an outage, which costs the prompts that were open and the probes", async (t) => {
    const r = keptAlive(t, { turn: ['fail:{"code":-32603,"message":"Overloaded"}'] });
    const keys = Array.from({ length: 30 }, (_, at) => `key-${at}`);
    const run = r.startRun(prompts(...keys), "--keep-alive", "--concurrency", "4");
    await until("the pause", () => /pause/i.test(run.output.stderr));
    const sentBefore = r.sent().length;
    await until("a probe", () => r.sent().length > sentBefore);
    r.script({});
    const states = (await run.done).lines().map(({ state }) => state);
    const completed = states.filter((state) => state === "completed").length;
    assert.ok(completed >= 20, states.join());
    assert.deepEqual([new Set(r.effects()).size, r.effects().length], [completed, completed]);
  });

  it("ends at a bad key, with the other prompts still queued", async (t) => {
    const r = keptAlive(t, { turn: ['fail:{"code":401,"message":"API key not valid"}'] });
    const inbox = prompts("a1", "b1", "c1", "d1", "e1");
    const { stderr, lines } = await r.startRun(inbox, "--keep-alive", "--concurrency", "1").done;
    assert.match(stderr, /Check the agent's API key/);
    assert.deepEqual([r.sent(), lines().filter(({ state }) => state === "queued").length], [["a1"], 4]);
  });

  it("serves two runs that start at once, and ends by itself when idle", async (t) => {
    const r = keptAlive(t);
    const runs = await Promise.all(["a1", "b1"].map((key) => r.run(prompts(key), "--keep-alive")));
    assert.deepEqual(
      [runs.map(({ code }) => code), r.effects().sort()],
      [
        [0, 0],
        ["a1", "b1"],
      ],
    );
    assert.ok(serversOf(r).length > 0);
    await until("the server to end", () => serversOf(r).length === 0);
    assert.deepEqual(r.alive(), []);
  });

  it("finds a turn that ended while no run and no server was there", async (t) => {
    const r = keptAlive(t, { a1: [["save", "mark:running", "await:go", "act", "say"]] });
    const first = r.startRun(prompts("a1"), "--keep-alive");
    await r.marked("running");
    first.child.kill("SIGKILL");
    r.mark("go");
    await until("the server to end", () => serversOf(r).length === 0);
    assertHas((await r.run(prompts("a1"), "--keep-alive")).a1, {
      state: "completed",
      text: "did a1",
      attempts: 1,
    });
    assert.deepEqual(r.effects(), ["a1"]);
  });
});
