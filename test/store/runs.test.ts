import assert from "node:assert/strict";
import { test } from "node:test";
import { cancel } from "../../src/core/orders.js";
import { agentRecordsIn } from "../../src/delivery/stored-records.js";
import { EXITED, send } from "../core/subjects.js";
import { claimNext } from "./leases.js";
import {
  add,
  change,
  joinRun,
  LEASE_MS,
  nextDue,
  nextKey,
  onEveryStore,
  PROCESS,
  prompts,
  read,
  setHalt,
} from "./stores.js";

const LOST = { code: "lease-lost" };
const WRONG = { code: "wrong-target" };

onEveryStore((open) => {
  /** A run that owns the conversation of a1. */
  async function owning(t) {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    const run = await joinRun(store);
    const { lease, view, version } = await claimNext(store, run);
    return { store, clock, run, lease, version, id: view.conversation.id };
  }

  test("of two runs that race for a conversation, one gets it", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "a2"));
    const runs = [await joinRun(store), await joinRun(store)];
    const keys = await Promise.all(runs.map((run) => nextKey(store, run)));
    assert.deepEqual(keys.filter(Boolean), ["a1"]);
  });

  test("a second run takes only the conversations that nobody owns", async (t) => {
    const { store, run, id } = await owning(t);
    const rival = await joinRun(store);
    await store.release(rival, id);
    assert.deepEqual([await nextKey(store, rival), await nextDue(store, rival)], [null, null]);
    await add(store, prompts("b1"));
    assert.equal(await nextKey(store, rival), "b1");
    await store.release(run, id);
    assert.equal(await nextKey(store, rival), "a1");
  });

  test("a lease outlasts a second claim and a user's order, which needs none", async (t) => {
    const { store, run, lease } = await owning(t);
    await add(store, prompts("a2"));
    await change(store, "a2", cancel);
    assert.equal(await nextKey(store, run), "a1");
    assert.equal((await lease.change("a1", send)).prompt.state, "sending");
  });

  test("what was decided before a release is void when the same run takes the conversation again", async (t) => {
    const { store, run, lease, version, id } = await owning(t);
    await store.release(run, id);
    await assert.rejects(lease.change("a1", send), LOST);
    const again = await claimNext(store, run);
    const stale = { conversation: again.view.conversation, version, prompts: [], pausedAt: null };
    assert.equal(await store.append(run, stale), false);
    await again.lease.change("a1", send);
  });

  test("an evicted run can neither write, claim nor renew", async (t) => {
    const { store, run, lease } = await owning(t);
    await store.evict(run);
    await assert.rejects(lease.change("a1", send), LOST);
    await assert.rejects(claimNext(store, run), LOST);
    assert.equal(await store.renew(run, LEASE_MS), false);
    assert.equal((await read(store, "a1")).prompt.state, "queued");
  });

  test("an evicted run's late write is refused after it has rejoined and owns the conversation again", async (t) => {
    const { store, run, lease } = await owning(t);
    await store.evict(run);
    const rejoined = await joinRun(store);
    const claim = await claimNext(store, rejoined);
    assert.ok(rejoined > run);
    await assert.rejects(lease.change("a1", send), LOST);
    await claim.lease.change("a1", send);
  });

  test("an expired lease frees nothing by itself, and eviction leaves a prompt in flight as it was", async (t) => {
    const { store, clock, run, lease } = await owning(t);
    const { prompt } = await lease.change("a1", send);
    await clock.ageLeases(LEASE_MS);
    const [{ heartbeat, ...row }, ...others] = await store.workers();
    assert.deepEqual([row, others], [{ id: run, process: PROCESS, target: "agent", expired: true }, []]);
    const heir = await joinRun(store);
    assert.equal(await nextKey(store, heir), null);
    await store.evict(run, heartbeat);
    assert.deepEqual((await claimNext(store, heir)).view.prompt, prompt);
  });

  test("a heartbeat that comes just before an eviction for expiry saves the run", async (t) => {
    const { store, clock, run, lease } = await owning(t);
    await clock.ageLeases(LEASE_MS);
    const [{ heartbeat }] = await store.workers();
    assert.equal(await store.renew(run, LEASE_MS), true);
    await store.evict(run, heartbeat);
    await lease.change("a1", send);
    assert.equal((await store.workers())[0].expired, false);
  });

  test("a target that never answered does not tie the outbox", async (t) => {
    const { store } = await open(t);
    await store.evict(await joinRun(store, "typo"));
    await store.evict(await joinRun(store, "another typo", true));
    await joinRun(store, "agent");
  });

  test("an outbox refuses another target than the first that answered, until it is retargeted", async (t) => {
    const { store } = await open(t);
    await agentRecordsIn(store, 0).bindTarget("staging");
    await assert.rejects(joinRun(store, "production"), {
      ...WRONG,
      message: /staging.*production.*retarget/s,
    });
    await assert.rejects(agentRecordsIn(store, 0).bindTarget("production"), WRONG);
    assert.deepEqual(await store.workers(), []);
    await store.evict(await joinRun(store, "production", true));
    await assert.rejects(joinRun(store, "staging"), WRONG);
    await joinRun(store, "production");
  });

  test("an outbox cannot be retargeted under a live run", async (t) => {
    const { store } = await open(t);
    await joinRun(store, "staging");
    await agentRecordsIn(store, 0).bindTarget("staging");
    await assert.rejects(joinRun(store, "production", true), { ...WRONG, message: /process 4242/ });
    await joinRun(store, "staging");
  });

  test("a new run clears the last one's halt", async (t) => {
    const { store } = await owning(t);
    await setHalt(store, EXITED);
    await joinRun(store);
    assert.equal((await read(store, "a1")).halt, null);
  });

  test("an agent stays on record, with its latest trace, after its run is gone", async (t) => {
    const { store, run } = await owning(t);
    await store.saveAgent({ processTag: "one", worker: run, processRecord: { pids: [] } });
    await store.saveAgent({ processTag: "two", worker: run, processRecord: null });
    await store.saveAgent({ processTag: "one", worker: run, processRecord: { pids: [7] } });
    await store.evict(run);
    await store.removeAgent("two");
    await store.removeAgent("two");
    assert.deepEqual(await store.agents(), [
      { processTag: "one", worker: run, processRecord: { pids: [7] } },
    ]);
  });
});
