import assert from "node:assert/strict";
import { test } from "node:test";
import { backoffMs } from "../../src/core/backoff.js";

test("the longest wait doubles from 250 ms, and stops at 30 s however many tries failed", () => {
  const waits = [1, 2, 3, 7, 8, 5_000].map((failures) => backoffMs({ failures, random: 1 }));
  assert.deepEqual(waits, [250, 500, 1_000, 16_000, 30_000, 30_000]);
});

test("jitter covers the whole range, in whole milliseconds", () => {
  const waits = [0, 0.0001, 0.5].map((random) => backoffMs({ failures: 3, random }));
  assert.deepEqual(waits, [0, 1, 500]);
});

test("an agent that answered with an error is given more room", () => {
  const input = { failures: 1, random: 0.5 };
  assert.ok(backoffMs({ ...input, afterAgentError: true }) > backoffMs(input));
});

test("retryAfterMs lengthens a wait, past the ceiling too, and never shortens one", () => {
  assert.equal(backoffMs({ failures: 1, random: 0, retryAfterMs: 120_000 }), 120_000);
  assert.equal(backoffMs({ failures: 3, random: 0.5, retryAfterMs: 1 }), 500);
});

test("an agent cannot ask for a wait of more than a day", () => {
  assert.equal(backoffMs({ failures: 1, random: 0, retryAfterMs: 1e300 }), 86_400_000);
});
