import assert from "node:assert/strict";
import { test } from "node:test";
import { RequestError } from "@agentclientprotocol/sdk";
import fc from "fast-check";
import { verdictOf } from "../../src/acp/verdict-of.js";

const UNKNOWN = { verdict: "possibly-incorporated", reason: "no-evidence", cause: null, transient: false };
const AGENT_ERROR = { ...UNKNOWN, cause: "agent-error", transient: true };
const SAFE = { verdict: "safe-to-resend" };

const claiming = (claim) => new RequestError(-32603, "Internal error", { "acp-retry": claim });

function boom() {
  throw new Error("boom");
}

test("any thrown value without a claim is possibly incorporated", () => {
  const epipe = Object.assign(new Error("write EPIPE"), { code: "EPIPE" });
  for (const value of [
    null,
    undefined,
    Symbol(),
    1n,
    boom,
    "safe-to-resend",
    SAFE,
    epipe,
    Object.create(null),
  ]) {
    assert.deepEqual(verdictOf(value), UNKNOWN);
  }
  const anything = fc.anything({ key: fc.constantFrom("code", "data", "acp-retry", "verdict", "reason") });
  fc.assert(
    fc.property(anything, (value) => verdictOf(value).verdict === UNKNOWN.verdict),
    { seed: 1, numRuns: 500 },
  );
});

test("a value that throws when it is looked at is possibly incorporated", () => {
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const trapped = new Proxy({}, new Proxy({}, { get: () => boom }));
  const getter = (name, rest = {}) => Object.defineProperty({ ...rest }, name, { get: boom });
  for (const value of [
    revoked.proxy,
    trapped,
    getter("code"),
    getter("data"),
    getter("acp-retry"),
    getter("reason", SAFE),
  ]) {
    for (const error of [value, { data: value }, claiming(value)]) {
      assert.equal(verdictOf(error).verdict, UNKNOWN.verdict);
    }
  }
});

test("no bare error code proves anything", () => {
  for (const code of [-32700, -32600, -32601, -32602, -32603, -32800, -32002, 0, 429]) {
    assert.deepEqual(
      verdictOf(new RequestError(code, "not accepted, safe to retry")),
      AGENT_ERROR,
      `${code}`,
    );
  }
});

test("a demand for a login proves nothing either, and will not pass by itself", () => {
  assert.deepEqual(verdictOf(RequestError.authRequired()), { ...UNKNOWN, cause: "auth-required" });
});

test("a whole claim is passed on, from the SDK's error or from its JSON", () => {
  const claim = { ...SAFE, reason: "not-sent", cause: "timeout", transient: false, retryAfterMs: 1_500 };
  assert.deepEqual(verdictOf(claiming(claim)), claim);
  assert.deepEqual(verdictOf({ code: -32603, message: "", data: { "acp-retry": claim } }), claim);
});

test("a verdict with no reason rests on the agent's word", () => {
  assert.equal(verdictOf(claiming(SAFE)).reason, "agent-rejected");
  assert.equal(verdictOf(claiming({ verdict: "incorporated", reason: null })).reason, "acknowledged");
});

test("a claim that leaves out transient takes it from its cause", () => {
  assert.equal(verdictOf(claiming({ ...SAFE, cause: "too-large" })).transient, false);
  assert.equal(verdictOf(claiming({ ...SAFE, cause: "timeout" })).transient, true);
});

test("a claim at odds with its own reason is no evidence", () => {
  for (const [verdict, reason] of [
    ["safe-to-resend", "activity-seen"],
    ["safe-to-resend", "no-evidence"],
    ["possibly-incorporated", "not-sent"],
    ["incorporated", "agent-rejected"],
  ]) {
    assert.deepEqual(verdictOf(claiming({ verdict, reason })), AGENT_ERROR);
  }
});

test("a claim with an unknown verdict or reason is ignored whole", () => {
  for (const claim of [{ verdict: "safe" }, { reason: "not-sent" }, { ...SAFE, reason: "constructor" }]) {
    assert.deepEqual(verdictOf(claiming({ ...claim, cause: "timeout", retryAfterMs: 5 })), AGENT_ERROR);
  }
});

test("a malformed hint is dropped, and the verdict stands", () => {
  for (const retryAfterMs of [-1, "5", Number.NaN, Number.POSITIVE_INFINITY]) {
    const error = claiming({ ...SAFE, cause: "sunspots", transient: "no", retryAfterMs, extra: 1 });
    assert.deepEqual(verdictOf(error), { ...AGENT_ERROR, ...SAFE, reason: "agent-rejected" });
  }
});

test("a verdict on a wrapped error is about some other call, and is not followed", () => {
  assert.deepEqual(verdictOf(new Error("a tool failed", { cause: claiming(SAFE) })), UNKNOWN);
  assert.deepEqual(verdictOf(new AggregateError([claiming(SAFE)])), UNKNOWN);
});
