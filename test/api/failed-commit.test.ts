import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { AcpRetryError } from "../../src/core/errors.js";
import { Outbox } from "../../src/delivery/outbox.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { MemoryStore } from "../../src/store/memory-store.js";

test("a wait ends when a cancel reaches the disk and is reported as failed", {
  timeout: 5_000,
}, async (t) => {
  const store = new MemoryStore(systemClock);
  const engine = new Outbox({ store, clock: systemClock, delivery: null, defaultCwd: null, onChange: null });
  t.after(() => engine.close());
  await engine.add([
    { entry: parseEntry({ key: "refund", prompt: "Refund 4711" }, assert.fail), origin: "" },
  ]);
  const settled = engine.settled("refund", undefined);
  await new Promise(setImmediate);

  store.commit = async (work) => {
    work();
    throw new AcpRetryError("store-failed", "the disk failed");
  };
  await assert.rejects(engine.cancel("refund"), { code: "store-failed" });
  assert.equal((await settled).prompt.state, "cancelled");
});
