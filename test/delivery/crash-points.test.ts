import assert from "node:assert/strict";
import { it } from "node:test";
import { prompts, rig } from "../rig/rig.js";

const PRELOAD = new URL("../rig/crash-point.mjs", import.meta.url).href;
const KEYS = ["a1", "a2"];
const STEPS = ["migration", "commit", "initialize", "session/new", "session/prompt", "an answer"]
  .flatMap((what) => [`before ${what}`, `after ${what}`])
  .concat("after spawn");

/** Kills a run at one step, and finishes the inbox as a careful user would. Gives the step, if there was one. */
async function crashAndFinish(t, step, nth) {
  const r = rig(t, { a1: [["always", "save", "ask", "act", "say"]] });
  const args = ["run", r.inbox(prompts(...KEYS)), "--approve-all", "--format", "json", ...r.target];
  const first = await r.start(args, { node: ["--import", PRELOAD], env: { CRASH_AT: step, CRASH_NTH: nth } })
    .done;
  const [where] = r.books.lines("crashes");
  assert.equal(first.signal, where === undefined ? null : "SIGKILL");
  if (where === undefined) return undefined;
  const at = `${where}, number ${nth}`;
  const times = (list, key) => list.filter((item) => item === key).length;

  let result = await r.run(prompts(...KEYS), "--approve-all");
  for (const key of KEYS) {
    assert.ok(times(r.sent(), key) <= 1, `${key} was sent twice (${at})`);
    if (result[key].state === "completed") assert.equal(times(r.effects(), key), 1, `${key} (${at})`);
  }
  const held = KEYS.find((key) => ["in-doubt", "interrupted"].includes(result[key].state));
  if (held !== undefined) {
    assert.equal(result[held].cause, "client-crashed", at);
    if (result[held].verdict === "incorporated") assert.ok(r.sent().includes(held), at);
    const acted = r.effects().includes(held);
    if (acted && held === "a1") assert.match((await r.cli("show", "a1")).stdout, /granted: run a1/, at);
    await r.cli("resolve", held, acted ? "--done" : "--resend");
    result = await r.run(prompts(...KEYS), "--approve-all");
  }
  assert.equal(result.code, 0, at);
  assert.deepEqual(r.effects(), KEYS, at);
  assert.deepEqual(r.alive(), [], at);
  return { where, held };
}

it("loses nothing and does nothing twice, wherever our own process is killed", async (t) => {
  const crashes = [];
  const left = [...STEPS];
  const work = async () => {
    for (let step = left.shift(); step !== undefined; step = left.shift()) {
      for (let nth = 1; ; nth++) {
        const crash = await crashAndFinish(t, step, nth);
        if (crash === undefined) break;
        crashes.push(crash);
      }
    }
  };
  await Promise.all([work(), work()]);
  const seen = (where) => crashes.filter((crash) => crash.where === where);
  for (const step of STEPS) assert.ok(seen(step).length > 0, step);
  assert.deepEqual(
    seen("before session/prompt").map(({ held }) => held),
    KEYS,
    "the attempt is committed first",
  );
  assert.deepEqual(
    seen("after session/new").map(({ held }) => held),
    [undefined],
    "set-up holds nothing",
  );
  t.diagnostic(
    `${crashes.length} crash points, ${crashes.filter(({ held }) => held).length} with a held prompt`,
  );
});
