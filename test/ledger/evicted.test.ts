import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openEngine } from "../../src/api/open-engine.js";
import { recordOf } from "../../src/core/record.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { assertHas, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const choose = ({ options }, kind) => ({
  outcome: { outcome: "selected", optionId: options.find((option) => option.kind === kind).optionId },
});

/** A run hangs up only once its dispatcher's read is back. This one is as slow as a busy Postgres can be. */
function stallUntilRefused({ store, courier }, writes) {
  const { nextDue, change } = store;
  let left = writes;
  return new Promise((stalled) => {
    store.nextDue = () =>
      new Promise((resolve) => {
        store.nextDue = nextDue;
        store.change = (...args) =>
          change.apply(store, args).catch((error) => {
            if (--left === 0) setImmediate(resolve, null);
            throw error;
          });
        stalled();
      });
    courier.wake();
  });
}

describe("an owner that has lost its lease", { concurrency: 2 }, () => {
  for (const [what, kind, writes] of [
    ["grant", "allow_once", 2],
    ["denial", "reject_once", 1],
  ]) {
    test(`and cannot record its ${what} leaves the request for the next owner`, async (t) => {
      const r = rig(t, { a1: [["save", "ask", "act", "say"]] });
      const { address } = await serve(r);
      let asked = 0;
      async function permissions(request) {
        if (++asked > 1) return choose(request, "allow_once");
        const { store } = engine;
        await stallUntilRefused(engine, writes);
        await store.evictRun((await store.runs())[0].id, false);
        return choose(request, kind);
      }
      const engine = await openEngine({
        db: r.db,
        connect: address,
        concurrency: 2,
        permissions,
        onWarning() {},
      });
      try {
        await engine.start();
        await engine.add([{ entry: parseEntry(prompts("a1")[0], assert.fail), origin: "" }]);
        assertHas(recordOf(await engine.settled("a1")), {
          state: "completed",
          attempts: 1,
          denied: 0,
        });
      } finally {
        await engine.close();
      }
      assert.deepEqual([asked, r.sent(), r.effects()], [2, ["a1"], ["a1"]]);
    });
  }
});
