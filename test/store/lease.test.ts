import assert from "node:assert/strict";
import { test } from "node:test";
import { begin } from "../../src/core/change.js";
import { cancel, resolve } from "../../src/core/orders.js";
import { answered, end, refused, send, submission } from "../core/subjects.js";
import { claimNext } from "./leases.js";
import { add, change, joinRun, onEveryStore, prompts, read } from "./stores.js";

const finish = (current) => end(begin(current), answered("end_turn"));
const sendIfNext = (current, isNext) => (isNext ? send(current) : begin(current));

onEveryStore((open) => {
  /** `appends` has what the lease has handed to the store. */
  async function leased(t, prepare = async (_store) => {}) {
    const { store } = await open(t);
    await add(store, prompts("a1", "a2", "a3"));
    await prepare(store);
    const appends = [];
    const append = store.append.bind(store);
    store.append = (worker, given) => append(worker, appends[appends.push(given) - 1]);
    return { store, appends, ...(await claimNext(store, await joinRun(store))) };
  }

  test("a growing answer is written once, and reads back whole", async (t) => {
    const { store, lease, appends } = await leased(t);
    await lease.change("a1", send);
    const long = "x".repeat(5_000);
    for (const text of ["One", "One, two", `One, two${long}`, "Anew \ud83d", "Anew 🔑", null]) {
      await lease.change("a1", (current) => ({ ...begin(current), text }));
      if (text?.isWellFormed() !== false) assert.equal((await read(store, "a1")).text, text);
    }
    assert.deepEqual(
      appends.slice(1, 4).map((append) => append.prompts[0].text),
      [{ more: "One" }, { more: ", two" }, { more: long }],
    );
  });

  test("a completion shares the next attempt's commit, and is reported only with it", async (t) => {
    const { store, lease, appends, heard } = await leased(t);
    await lease.change("a1", send);
    await lease.change("a1", finish);
    assert.deepEqual(heard, ["a1 sending"]);
    await lease.next();
    await lease.change("a2", sendIfNext);
    assert.deepEqual([appends.length, heard], [2, ["a1 sending", "a1 completed", "a2 sending"]]);
    assert.deepEqual(await store.count(), { completed: 1, sending: 1, queued: 1 });
  });

  test("a cancel of the next prompt stops its attempt, and the completion before it is kept", async (t) => {
    const { store, lease } = await leased(t);
    await lease.change("a1", send);
    await change(store, "a2", cancel);
    await lease.change("a1", finish);
    await lease.next();
    assert.equal((await lease.change("a2", sendIfNext)).prompt.state, "cancelled");
    assert.deepEqual(await store.count(), { completed: 1, cancelled: 1, queued: 1 });
    assert.equal(await lease.next(), null);
  });

  test("a prompt is not next once an earlier one has been resent", async (t) => {
    const reject = (store) => change(store, "a1", (s) => end(send(s), refused({ transient: false })));
    const { store, lease } = await leased(t, reject);
    await change(store, "a1", (current) => resolve(current, "resend"));
    assert.equal((await lease.change("a2", sendIfNext)).prompt.state, "queued");
  });

  for (const conversation of ["a", "b"]) {
    test(`a claimed prompt that is corrected into conversation ${conversation} is not sent in its old form`, async (t) => {
      const { store, lease } = await leased(t);
      await store.add([submission("a1", { conversation, fingerprint: "new", corrects: true })]);
      assert.equal((await lease.change("a1", sendIfNext)).prompt.state, "queued");
      const { prompt } = await read(store, "a1");
      assert.deepEqual([prompt.fingerprint, prompt.attempts], ["new", []]);
    });
  }
});
