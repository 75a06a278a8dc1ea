import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { wireOutbox } from "../../src/api/wiring.js";
import { recordOf } from "../../src/core/record.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { assertHas, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const choose = ({ options }, kind) => ({
  outcome: { outcome: "selected", optionId: options.find((option) => option.kind === kind).optionId },
});

/** A worker hangs up only once its claim is back. This one is as slow as a busy Postgres can be. */
function stallUntilRefused(outbox) {
  const { store } = outbox;
  const { claim, append } = store;
  return new Promise((stalled) => {
    store.claim = () =>
      new Promise((resolve) => {
        store.claim = claim;
        store.append = async (...args) => {
          const isWritten = await append.apply(store, args);
          if (!isWritten) setTimeout(resolve, 200, { claims: [], nextDue: null });
          return isWritten;
        };
        stalled();
      });
    outbox.wake();
  });
}

describe("an owner that has lost its lease", { concurrency: 2 }, () => {
  for (const [what, kind] of [
    ["grant", "allow_once"],
    ["denial", "reject_once"],
  ]) {
    test(`and cannot record its ${what} leaves the request for the next owner`, async (t) => {
      const r = rig(t, { a1: [["save", "ask", "act", "say"]] });
      const { address } = await serve(r);
      let asked = 0;
      async function permissions(request) {
        if (++asked > 1) return choose(request, "allow_once");
        const { store } = outbox;
        await stallUntilRefused(outbox);
        await store.evict((await store.workers())[0].id);
        return choose(request, kind);
      }
      const outbox = await wireOutbox({
        db: r.db,
        connect: address,
        concurrency: 2,
        permissions,
        onWarning() {},
      });
      try {
        await outbox.start();
        await outbox.add([{ entry: parseEntry(prompts("a1")[0], assert.fail), origin: "" }]);
        assertHas(recordOf(await outbox.settled("a1")), {
          state: "completed",
          attempts: 1,
          denied: 0,
        });
      } finally {
        await outbox.close();
      }
      assert.deepEqual([asked, r.sent(), r.effects()], [2, ["a1"], ["a1"]]);
    });
  }
});
