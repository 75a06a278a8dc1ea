import assert from "node:assert/strict";
import { test } from "node:test";
import { newUrl, skip } from "../postgres/cluster.js";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";

function spentQuota() {
  const resetsAt = new Date(Date.now() + 24 * 3_600_000).toISOString();
  return {
    resetsAt,
    step: `fail:${JSON.stringify({ code: -32003, message: "Quota exceeded", data: { resetsAt } })}`,
  };
}

test("a quota that resets after --max-pause ends the run, shows in status, and is lifted by resume", async (t) => {
  const { resetsAt, step } = spentQuota();
  const r = rig(t, { one: [[step]] });
  const { code, stderr, two } = await r.run(prompts("one", "two"));
  assert.deepEqual([code, two.state], [6, "queued"]);
  assert.match(stderr, new RegExp(`paused until ${resetsAt.slice(0, 16)}.*--max-pause`));
  assert.match(
    (await r.cli("status")).stdout,
    /is paused: .*Quota exceeded.*\n.*next try at .*\n.*acp-retry resume/,
  );
  await r.cli("resume");
  assertHas((await r.run(prompts("two"), "--rate", "10/s", "--max-pause", "90")).two, { state: "completed" });
});

for (const [name, options] of [
  ["SQLite", {}],
  ["Postgres", { skip }],
]) {
  test(`a worker hears of another's pause, and of its end, on ${name}`, options, async (t) => {
    const { resetsAt, step } = spentQuota();
    const r = rig(t, { one: [[step]] });
    const common = { db: name === "SQLite" ? r.db : await newUrl(), maxPause: "2d" };
    const [first, second] = [await r.open(common), await r.open(common)];
    await deliver(first, prompts("one"));
    await until("both to know", () => r.warnings.filter((line) => line.includes("is paused")).length === 2);
    assert.ok(Math.abs(Date.parse((await second.pause()).nextTryAt) - Date.parse(resetsAt)) < 1_000);
    await second.send(prompts("two")[0]);
    await first.close();
    assert.deepEqual(r.sent(), ["one"]);
    await (await r.open({ ...common, agent: undefined })).resume();
    assertHas(await second.settled("two"), { state: "completed" });
    assert.equal(await second.pause(), null);
  });
}
