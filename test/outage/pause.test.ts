import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHas } from "../rig/rig.js";
import { BARE_ERROR, keys, refusal, stage, tally } from "./stage.js";

const MINUTE = 60_000;
const until = (end, error) => (turn) => (turn.at < end ? error : undefined);
const gapsIn = (sends) => sends.slice(1).map(({ at }, before) => at - sends[before].at);
const inSeconds = (times) => times.map((ms) => Math.floor(ms / 1_000));

test("an outage with bare errors costs the first turns and the probes, which go ever more rarely", async (t) => {
  const s = stage(t, until(MINUTE, BARE_ERROR));
  const records = await s.deliver(await s.worker(), keys(40));
  assert.deepEqual(tally(records), { "in-doubt": 8, completed: 32 });
  assert.deepEqual(inSeconds(gapsIn(s.sends.slice(0, 9))), [0, 0, 1, 2, 4, 8, 16, 32]);
  assert.equal(s.sends.length, 40);
});

test("safe refusals in a long outage use up no attempts, and the wait stops growing at five minutes", async (t) => {
  const s = stage(t, until(30 * MINUTE, refusal()));
  const outbox = await s.worker({ concurrency: 4, maxAttempts: 2 });
  assert.deepEqual(tally(await s.deliver(outbox, keys(20))), { completed: 20 });
  assert.equal(Math.max(...inSeconds(gapsIn(s.sends))), 300);
  assert.equal(await outbox.pause(), null);
});

test("a probe is a prompt that has failed safely, except for every third", async (t) => {
  const s = stage(t, until(2 * MINUTE, refusal()));
  await s.deliver(await s.worker(), keys(10));
  const isNew = s.sends.map(({ key }, at) => s.sends.findIndex((each) => each.key === key) === at);
  assert.deepEqual(isNew.slice(3, 9), [false, false, true, false, false, true]);
});

test("after a pause the turns at once double, from two up to the limit", async (t) => {
  const s = stage(t, async ({ at, sleep }) => (at < 500 ? refusal() : void (await sleep(1_000))));
  await s.deliver(await s.worker({ concurrency: 8 }), keys(40));
  const rounds = [];
  for (const [index, sent] of s.sends.entries()) {
    if (sent.at < 500) continue;
    if (sent.at - s.sends[index - 1].at > 500) rounds.push(0);
    rounds[rounds.length - 1]++;
  }
  assert.deepEqual(rounds.slice(0, 5), [1, 2, 4, 8, 8]);
});

test("the others do not wait for the end of a long probe that is at work", async (t) => {
  const s = stage(t, async ({ at, sleep, say }) => {
    if (at < 500) return refusal();
    say("working");
    if (at < 2_000) await sleep(5 * MINUTE);
  });
  await s.deliver(await s.worker({ concurrency: 4 }), keys(10));
  assert.ok(s.sends.at(-1).at < MINUTE);
});

test("a few bad prompts are rejected, and do not keep a healthy agent paused", async (t) => {
  const s = stage(t, ({ key }) => (key.startsWith("bad") ? refusal() : undefined));
  const records = await s.deliver(await s.worker(), [...keys(3, "bad"), ...keys(10)]);
  assert.deepEqual(tally(records), { rejected: 3, completed: 10 });
});

test("failures with work in between, or of a prompt's own, pause nothing", async (t) => {
  const tooLong = { code: -32603, message: "prompt is too long" };
  const s = stage(t, ({ key }) => ({ b: BARE_ERROR, l: tooLong })[key[0]]);
  await s.deliver(await s.worker(), ["b0", "b1", "k0", "b2", "b3", "k1", ...keys(4, "long")]);
  assert.deepEqual(
    s.store.settingWrites.filter((name) => name !== "target"),
    [],
  );
});

test("turns from before an outage, which end during it, do not put the blame on its prompts", async (t) => {
  const s = stage(t, async ({ key, at, sleep }) => {
    if (key.startsWith("long")) return void (await sleep(key === "long0" ? 100 : 1_000));
    return at < 5 * MINUTE ? refusal() : undefined;
  });
  const outbox = await s.worker({ concurrency: 4 });
  await s.add(outbox, ["long0"]);
  await s.add(outbox, ["long1", "after"], "chat");
  assert.deepEqual(tally(await s.deliver(outbox, keys(2))), { completed: 2 });
});

test("two prompts that fail slowly do not use up their attempts while a third waits", async (t) => {
  const s = stage(t, async ({ at, sleep }) => {
    await sleep(20_000);
    return at < 10 * MINUTE ? refusal() : undefined;
  });
  assert.deepEqual(tally(await s.deliver(await s.worker(), keys(4))), { completed: 4 });
});

test("a rate limit pauses the agent even if there is only one conversation", async (t) => {
  const s = stage(t, until(5 * MINUTE, { code: 429, message: "Too many requests" }));
  const outbox = await s.worker({ onInterrupted: "continue" });
  assert.deepEqual(tally(await s.deliver(outbox, keys(3), "chat")), { completed: 3 });
});

const inAnHour = new Date(1e12 + 60 * MINUTE).toISOString();
for (const [name, error] of Object.entries({
  retryAfterMs: refusal({ retryAfterMs: 60 * MINUTE }),
  "the SDK's quota error": { code: -32003, message: "Quota exceeded", data: { resetsAt: inAnHour } },
  "a time in words": { code: 429, message: "Resource exhausted. Suggested retry after 3600s." },
})) {
  test(`after ${name} nothing is sent until the time has come`, async (t) => {
    const s = stage(t, until(60 * MINUTE, error));
    const records = await s.deliver(await s.worker({ onInterrupted: "continue" }), keys(5));
    assert.deepEqual(tally(records), { completed: 5 });
    assert.deepEqual(inSeconds(gapsIn(s.sends.slice(0, 2)).map((ms) => ms + 100)), [3_600]);
  });
}

test("a turn that times out while its agent waits for the model pauses the agent until then", async (t) => {
  const s = stage(t, async ({ key, notify, sleep }) => {
    if (key !== "k0") return;
    notify("_acp-retry/model_retry", { at: Date.parse(inAnHour), message: "Too many requests" });
    await sleep(120 * MINUTE);
  });
  await s.deliver(await s.worker({ idleTimeout: 60 }), keys(2));
  assert.deepEqual(inSeconds([s.sends[1].at]), [3_600]);
});

test("an outage that outlasts maxPause ends the run with its prompts queued", async (t) => {
  const s = stage(t, () => refusal());
  const records = await s.deliver(await s.worker({ maxPause: "10m" }), keys(5));
  assert.deepEqual(tally(records), { queued: 5 });
  assert.ok(s.clock.monotonic() > 5 * MINUTE && s.clock.monotonic() <= 10 * MINUTE);
});

test("a refused key ends the run at its first prompt", async (t) => {
  const s = stage(t, () => ({ code: 400, message: "API key not valid. Please pass a valid API key." }));
  const outbox = await s.worker();
  const records = await s.deliver(outbox, keys(5));
  assert.deepEqual(tally(records), { "in-doubt": 1, queued: 4 });
  assertHas(records[4], { cause: "auth-required" });
  assert.match(outbox.stopped.failure.detail, /Check the agent's API key/);
});

test("an error line that may be about a tool does not end the run", async (t) => {
  const s = stage(t, ({ key, tool, say }) => {
    if (key !== "k0") return;
    tool();
    say("Error: 401 Unauthorized");
    return null;
  });
  assert.deepEqual(tally(await s.deliver(await s.worker(), keys(3))), { interrupted: 1, completed: 2 });
});

test("empty turns are an outage too", async (t) => {
  const s = stage(t, until(MINUTE, null));
  assert.deepEqual(tally(await s.deliver(await s.worker(), keys(20))), { interrupted: 8, completed: 12 });
});

test("workers share the pause, and only one of them probes at a time", async (t) => {
  const s = stage(t, until(MINUTE, refusal()));
  const [first] = [await s.worker({ concurrency: 4 }), await s.worker(), await s.worker()];
  assert.deepEqual(tally(await s.deliver(first, keys(30))), { completed: 30 });
  const probes = s.sends.filter(({ at }) => at > 500 && at < MINUTE);
  assert.deepEqual(inSeconds(gapsIn(probes)), [2, 4, 8, 16]);
});

test("workers share a rate", async (t) => {
  const s = stage(t, () => undefined);
  const options = { rate: "30/m", concurrency: 3 };
  const [first] = [await s.worker(options), await s.worker(options)];
  assert.deepEqual(tally(await s.deliver(first, keys(12))), { completed: 12 });
  assert.deepEqual(gapsIn(s.sends), Array(11).fill(2_000));
});

test("a long-lived worker goes on trying an agent that will not start, and says so", async (t) => {
  const s = stage(t, () => undefined);
  s.isBroken = true;
  const outbox = await s.worker({}, { keepsTrying: true });
  assertHas((await s.deliver(outbox, ["first"]))[0], { state: "queued", cause: "start-failed" });
  await s.clock.run(s.sleep(2 * MINUTE));
  assert.ok(s.warnings.filter((line) => /starts again in .*no such agent/.test(line)).length > 3);
  s.isBroken = false;
  await s.add(await s.worker({ agent: undefined }), ["second"]);
  await s.clock.run(s.sleep(MINUTE));
  assert.deepEqual(await outbox.count(), { completed: 2 });
});
