import assert from "node:assert/strict";
import { test } from "node:test";
import { signsInError, signsInUsage } from "../../src/agents/limit-signals.js";
import { outcomeOf, waitIn } from "../../src/core/failure-kinds.js";
import { afterFailure, dueAt, withProber, withStrike } from "../../src/core/pause.js";
import { parseRate, waitToSend } from "../../src/core/rate.js";
import { CUT, failed } from "./subjects.js";

function kindOf(detail, signs = {}) {
  const ending = { ...failed(), failure: { cause: "agent-error", detail, ...signs } };
  const outcome = outcomeOf({ ending, worked: false, mayQuoteTool: false }, 0);
  return outcome.kind ?? outcome.type;
}

test("a failure's kind is read from its words", () => {
  for (const [words, kind] of Object.entries({
    "(401 API key not valid)": "login",
    'API Error: 401 {"type":"authentication_error"}': "login",
    "Incorrect API key provided": "login",
    "You've hit your usage limit": "quota",
    "You exceeded your current quota": "quota",
    "(429 Slow down)": "rate-limit",
    "prompt is too long: 240000 tokens": "no-news",
    "Disk quota exceeded": "unknown",
    "order 401 was not found": "unknown",
    "(-32603 Internal error)": "unknown",
  }))
    assert.equal(kindOf(words), kind, words);
});

test("what an agent states in a field comes before its words", () => {
  assert.equal(kindOf("429", signsInError(-32603, { codexErrorInfo: "usageLimitExceeded" })), "quota");
  assert.equal(kindOf("Internal error", signsInError(-32603, { errorKind: "rate_limit" })), "rate-limit");
  assert.deepEqual(signsInError(-32003, { resetsAt: "1970-01-01T01:00:01+01:00" }), {
    kind: "quota",
    resetsAt: 1_000,
  });
  assert.deepEqual(signsInError(-32003, { resetsAt: "soon" }), { kind: "quota" });
  const usage = (status) => signsInUsage({ _meta: { "_claude/rateLimit": { status, resetsAt: 5 } } });
  assert.deepEqual([usage("rejected"), usage("allowed"), signsInUsage({})], [{ resetsAt: 5_000 }, {}, null]);
});

test("a wait is read from words", () => {
  for (const [words, ms] of Object.entries({
    "Suggested retry after 3600s.": 3_600_000,
    "Please retry in 1.5s": 1_500,
    "Please try again in 250ms.": 250,
    "Try again in 1 hour and 5 minutes": 3_900_000,
    "Your quota will reset after 2h3m4s.": 7_384_000,
    "retry after 3 attempts": null,
    "try again later": null,
  }))
    assert.equal(waitIn(words), ms, words);
});

test("one crash counts once, however many turns it cuts", () => {
  const crash = (conversationId, since, at) => ({ conversationId, since, at, kind: "crash" });
  const crashes = [crash("a", 1, 5), crash("b", 2, 5), crash("c", 3, 6), crash("d", 7, 9)];
  assert.deepEqual(crashes.reduce(withStrike, []), [crashes[0], crashes[3]]);
});

test("a pause frees the probe of a worker that is gone, and ends if the clock goes back", () => {
  const outcome = outcomeOf({ ending: CUT, worked: false, mayQuoteTool: false }, 1e6);
  const pause = afterFailure(null, outcome, false, 1e6);
  assert.equal(withProber(pause, 1, null, 1e6).prober, null);
  const probed = withProber(pause, 1, null, 2e6);
  assert.deepEqual([withProber(probed, 2, null, 2e6).prober, withProber(probed, 2, 1, 2e6).prober], [1, 2]);
  assert.deepEqual([dueAt(pause, 1e6), dueAt(pause, 0)], [1e6 + 1_000, 0]);
});

test("a rate is a count and a period", () => {
  assert.deepEqual(
    ["60/m", "10/30s", "2 / hour", "1/1.5min"].map(parseRate),
    [1_000, 3_000, 1_800_000, 90_000],
  );
  for (const text of ["60", "0/m", "5/0s", "5/30", "5/ms", "1.5/s", ""])
    assert.throws(() => parseRate(text), { code: "bad-input" }, text);
  assert.deepEqual(
    [null, 900, 1e9].map((last) => waitToSend(last, 500, 1_000)),
    [0, 400, 0],
  );
});

test("a wait that would end past the last date is cut to a year", () => {
  const failure = { cause: "agent-error", detail: "try again in 99999999999 days" };
  const pause = afterFailure(null, { type: "failed", kind: "quota", failure, waitMs: 1e20 }, false, 0);
  assert.equal(new Date(pause.nextTryAt).toISOString(), "1971-01-02T00:00:00.000Z");
});
