// What can come between a prompt's claim and its send.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { outboxOver } from "../../src/api/open-outbox.js";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { deliver, prompts, rig, until } from "../rig/rig.js";

const SLOW_SHIP = `steps:${JSON.stringify(["action:./ship", "await:go", "act", "result"])}`;

async function setUp(t, script, given = {}) {
  let outbox = null;
  t.after(() => outbox?.close());
  const r = rig(t, script);
  const store = new MemoryStore(systemClock);
  const options = { agent: r.agent, cwd: r.folder, onWarning() {}, backgroundTimeout: 20, ...given };
  const wired = await wireOutbox(options, { store });
  await wired.start();
  outbox = outboxOver(wired, options);
  return { r, store, outbox };
}

const promptOf = async (store, key) => (await store.list({ keys: [key] }, 1))[0].view.prompt;

/** Runs `work` ahead of the first write of this prompt's attempt. */
function beforeAttempt(store, key, work) {
  const append = store.append.bind(store);
  store.append = async (worker, write) => {
    if (!write.prompts.some(({ prompt }) => prompt.key === key && prompt.state === "sending"))
      return append(worker, write);
    store.append = append;
    await work(() => append(worker, write));
    return append(worker, write);
  };
}

describe("a prompt that is about to be sent", { concurrency: 2, timeout: 90_000 }, () => {
  it("waits for a late action that begins while its attempt is stored", async (t) => {
    const script = { actions: true, a1: [["say", `after:late:${SLOW_SHIP}`]] };
    const { r, store, outbox } = await setUp(t, script, { concurrency: 2 });
    await deliver(outbox, prompts("a1"));
    beforeAttempt(store, "a2", async () => {
      r.mark("late");
      await until("the action", () => r.effects().length > 0);
    });
    await outbox.send(prompts("a2")[0]);
    await until("the attempt", async () => (await outbox.get("a2")).state !== "queued");
    await deliver(outbox, prompts("b1"));
    r.mark("go");
    await outbox.settled("a2");
    assert.deepEqual(r.effects(), ["./ship", "b1", "a1", "a2"]);
    const { position } = await promptOf(store, "a1");
    assert.ok((await store.timeline(position)).some(({ boundary }) => boundary === "result"));
  });

  it("stays queued for a late action that begins while it is set up", async (t) => {
    const script = { actions: true, a1: [["say", `after:late:${SLOW_SHIP}`]] };
    const { r, store, outbox } = await setUp(t, script, { concurrency: 2 });
    await deliver(outbox, prompts("a1"));
    const { position } = await promptOf(store, "a1");
    const [claim, content] = [store.claim.bind(store), store.content.bind(store)];
    store.claim = async (request) => {
      const found = await claim(request);
      // The set-up then reads the content from the store, as it does for a large prompt.
      const bare = (each) => ({ ...each, prompts: each.prompts.map((one) => ({ ...one, content: null })) });
      return { ...found, claims: found.claims.map(bare) };
    };
    store.content = async (at) => {
      if (at > position) r.mark("late");
      if (at > position) await until("the action", () => r.effects().length > 0);
      return content(at);
    };
    await outbox.send(prompts("a2")[0]);
    await until("the action", () => r.effects().length > 0);
    await deliver(outbox, prompts("b1"));
    const { state } = await promptOf(store, "a2");
    r.mark("go");
    await outbox.settled("a2");
    assert.deepEqual([state, r.effects()], ["queued", ["./ship", "b1", "a1", "a2"]]);
  });

  it("does not wait for good for a session that never stops acting", async (t) => {
    const polls = JSON.stringify(Array(5_000).fill(["action:./poll", "delay:20"]).flat());
    const script = { actions: true, a1: [["say", `after:late:steps:${polls}`]], a2: [["end:refusal"]] };
    const { r, outbox } = await setUp(t, script, { backgroundTimeout: 0.15 });
    await deliver(outbox, prompts("a1"));
    r.mark("late");
    await until("the action", () => r.effects().length > 0);
    await outbox.send(prompts("a2")[0]);
    await until("the next prompt", () => r.sent().length === 2);
  });

  it("does not go on the strength of an attempt that somebody else has stored", async (t) => {
    const { r, store, outbox } = await setUp(t, {});
    // The same write, made twice, is what a second lease of this worker would meet.
    beforeAttempt(store, "a1", (write) => write());
    const { a1 } = await deliver(outbox, prompts("a1"));
    assert.deepEqual([a1.state, r.sent()], ["in-doubt", []]);
  });
});
