import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { ledgerHasEnded } from "../../src/delivery/rejoin.js";

/** The ledger gives these states, and is then out of reach. */
function hasEnded(...states) {
  const agent = { client: { status: async () => states.shift() } };
  const supervisor = { ready: async () => (states.length > 0 ? agent : null), run: {} };
  return ledgerHasEnded({ context: { clock: systemClock, policy: { idleMs: 60_000 } } }, supervisor, {});
}

test("a ledger that has said running and then goes quiet still counts as running", async () => {
  assert.equal(await hasEnded("running"), false);
  assert.equal(await hasEnded("running", "completed"), true);
});
