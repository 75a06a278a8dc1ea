import assert from "node:assert/strict";
import { test } from "node:test";
import { cancel } from "../../src/core/orders.js";
import { EXITED, send } from "../core/subjects.js";
import { joinRun, LEASE_MS, nextKey, onEveryStore, PROCESS, prompts } from "./stores.js";

const LOST = { code: "lease-lost" };
const WRONG = { code: "wrong-target" };

onEveryStore((open) => {
  /** A run that owns the conversation of a1. */
  async function owning(t) {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    const run = await joinRun(store);
    const { lease, view } = await store.claimNext(run, []);
    return { store, clock, run, lease, id: view.conversation.id };
  }

  test("of two runs that race for a conversation, one gets it", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "a2"));
    const runs = [await joinRun(store), await joinRun(store)];
    const keys = await Promise.all(runs.map((run) => nextKey(store, run)));
    assert.deepEqual(keys.filter(Boolean), ["a1"]);
  });

  test("a second run takes only the conversations that nobody owns", async (t) => {
    const { store, run, id } = await owning(t);
    const rival = await joinRun(store);
    await store.release(rival, id);
    await store.release(rival, null);
    assert.equal(await store.nextDue(rival, []), null);
    await store.addPrompts(prompts("b1"));
    assert.equal(await nextKey(store, rival), "b1");
    await store.release(run, null);
    assert.equal(await nextKey(store, rival), "a1");
  });

  test("a lease outlasts a second claim and a user's order, which needs none", async (t) => {
    const { store, run, lease } = await owning(t);
    await store.addPrompts(prompts("a2"));
    await store.change("a2", null, cancel);
    assert.deepEqual((await store.claimNext(run, [])).lease, lease);
    assert.equal((await store.change("a1", lease, send)).prompt.state, "sending");
  });

  test("a lease that was let go stays void when the same run takes the conversation again", async (t) => {
    const { store, run, lease, id } = await owning(t);
    await store.release(run, id);
    const again = await store.claimNext(run, []);
    await assert.rejects(store.change("a1", lease, send), LOST);
    await store.change("a1", again.lease, send);
  });

  test("an evicted run can neither write, claim nor renew", async (t) => {
    const { store, run, lease } = await owning(t);
    await store.evictRun(run, false);
    await assert.rejects(store.change("a1", lease, send), LOST);
    await assert.rejects(store.claimNext(run, []), LOST);
    assert.equal(await store.renewRun(run, LEASE_MS), false);
    assert.equal((await store.read("a1")).prompt.state, "queued");
  });

  test("an evicted run's late write is refused after it has rejoined and owns the conversation again", async (t) => {
    const { store, run, lease } = await owning(t);
    await store.evictRun(run, false);
    const rejoined = await joinRun(store);
    const claim = await store.claimNext(rejoined, []);
    assert.ok(rejoined > run);
    await assert.rejects(store.change("a1", lease, send), LOST);
    await store.change("a1", claim.lease, send);
  });

  test("an expired lease frees nothing by itself, and eviction leaves a prompt in flight as it was", async (t) => {
    const { store, clock, run, lease } = await owning(t);
    const { prompt } = await store.change("a1", lease, send);
    await clock.ageLeases(LEASE_MS);
    assert.deepEqual(await store.runs(), [{ id: run, process: PROCESS, target: "agent", expired: true }]);
    const heir = await joinRun(store);
    assert.equal(await nextKey(store, heir), null);
    await store.evictRun(run, true);
    assert.deepEqual((await store.claimNext(heir, [])).view.prompt, prompt);
  });

  test("a heartbeat that comes just before an eviction for expiry saves the run", async (t) => {
    const { store, clock, run, lease } = await owning(t);
    await clock.ageLeases(LEASE_MS);
    assert.equal(await store.renewRun(run, LEASE_MS), true);
    await store.evictRun(run, true);
    await store.change("a1", lease, send);
    assert.equal((await store.runs())[0].expired, false);
  });

  test("a target that never answered does not tie the outbox", async (t) => {
    const { store } = await open(t);
    await store.evictRun(await joinRun(store, "typo"), false);
    await store.evictRun(await joinRun(store, "another typo", true), false);
    await joinRun(store, "agent");
  });

  test("an outbox refuses another target than the first that answered, until it is retargeted", async (t) => {
    const { store } = await open(t);
    await store.bindTarget("staging");
    await assert.rejects(joinRun(store, "production"), {
      ...WRONG,
      message: /staging.*production.*--retarget/s,
    });
    await assert.rejects(store.bindTarget("production"), WRONG);
    assert.deepEqual(await store.runs(), []);
    await store.evictRun(await joinRun(store, "production", true), false);
    await assert.rejects(joinRun(store, "staging"), WRONG);
    await joinRun(store, "production");
  });

  test("an outbox cannot be retargeted under a live run", async (t) => {
    const { store } = await open(t);
    await joinRun(store, "staging");
    await store.bindTarget("staging");
    await assert.rejects(joinRun(store, "production", true), { ...WRONG, message: /process 4242/ });
    await joinRun(store, "staging");
  });

  test("a new run clears the last one's halt", async (t) => {
    const { store } = await owning(t);
    await store.setHalt(EXITED);
    await joinRun(store);
    assert.equal((await store.read("a1")).halt, null);
  });

  test("an agent stays on record, with its latest trace, after its run is gone", async (t) => {
    const { store, run } = await owning(t);
    await store.saveAgent({ processTag: "one", run, processRecord: { pids: [] } });
    await store.saveAgent({ processTag: "two", run, processRecord: null });
    await store.saveAgent({ processTag: "one", run, processRecord: { pids: [7] } });
    await store.evictRun(run, false);
    await store.removeAgent("two");
    await store.removeAgent("two");
    assert.deepEqual(await store.agents(), [{ processTag: "one", run, processRecord: { pids: [7] } }]);
  });
});
