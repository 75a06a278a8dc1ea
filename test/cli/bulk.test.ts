import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { deliver, prompts, rig } from "../rig/rig.js";

const STOPS_SHORT = [["save", "say", "end:max_tokens"]];
const keysOf = (records) => records.map(({ key }) => key);

describe("an order for many prompts touches only those that were meant", { concurrency: 2 }, () => {
  it("keys that are not in an array are no empty filter", async (t) => {
    const outbox = await rig(t).open({ db: ":memory:", agent: undefined });
    for (const prompt of prompts("one", "two")) await outbox.send(prompt);
    for (const which of [new Set(["one"]), ["one"].values(), Promise.resolve(["one"])]) {
      await assert.rejects(outbox.cancelAll(which), { code: "bad-input" });
      await assert.rejects(outbox.resolveAll(which, "resend"), { code: "bad-input" });
    }
    assert.deepEqual(keysOf(await outbox.cancelAll({})), ["one", "two"]);
  });

  it("a prompt that has left the filter since it was picked is left alone", async (t) => {
    const r = rig(t, { one: STOPS_SHORT, two: STOPS_SHORT });
    const first = await r.open();
    await deliver(first, prompts("one", "two"));
    await first.close();
    const outbox = await r.open({ agent: undefined });
    const [cancelled] = await Promise.all([
      outbox.cancelAll({ state: "held" }),
      outbox.resolve("two", "continue"),
    ]);
    assert.deepEqual([keysOf(cancelled), (await outbox.get("two")).state], [["one"], "queued"]);
  });

  it("a run offers no command that would also resend the held prompts of another inbox", async (t) => {
    const r = rig(t, { one: STOPS_SHORT, two: STOPS_SHORT, three: STOPS_SHORT, four: STOPS_SHORT });
    assert.match((await r.run(prompts("one", "two"))).stderr, /2 prompts are held.*resolve --all/s);
    const { stderr } = await r.run(prompts("three", "four"));
    assert.doesNotMatch(stderr, /resolve --all/);
    assert.match(stderr, /2 prompts are held.*also has 2 other prompts.*resolve KEY… --continue/s);
  });
});
