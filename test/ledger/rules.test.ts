import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { meta, rawClient, stdioOf, stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";

async function begin(t, script = {}, protocol = 1) {
  const r = rig(t, { ledger: {}, ...script });
  const connect = async () => {
    const stdio = stdioOf(r);
    const client = await rawClient(stdio, protocol);
    t.after(client.close);
    return Object.assign(client, { child: stdio.child });
  };
  const client = await connect();
  return { r, connect, client, session: await client.newSession() };
}
const attempt = (number, key = "a") => meta({ key, attempt: number });

describe("the ledger's rules", { concurrency: 3 }, () => {
  it("says that it took a prompt before any of its output", async (t) => {
    const { client, session } = await begin(t);
    const from = client.seen.length;
    await client.prompt(session, "a");
    assertHas(client.seen[from], { method: "_acp-retry/accepted", params: { sessionId: session, key: "a" } });
  });

  it("refuses a delayed copy that arrives after absent, in any process, and takes the next attempt", async (t) => {
    const { r, client, session, connect } = await begin(t);
    const other = await connect();
    assert.equal(await other.status(session, "a", 2), "absent");
    assert.equal(await other.status(session, "a", 1), "absent");
    for (const number of [1, 2]) {
      assertHas(verdictIn(await client.prompt(session, "a", attempt(number))), { reason: "ledger-absent" });
    }
    assert.deepEqual(r.sent(), []);
    assert.equal(stopReasonOf(await client.prompt(session, "a", attempt(3))), "end_turn");
  });

  it("refuses other content under a key, and a prompt that is meant for another ledger", async (t) => {
    const { r, client, session } = await begin(t);
    await client.prompt(session, "a");
    for (const extra of [attempt(2), meta({ key: "b", attempt: 1, ledgerId: "another" })]) {
      assertHas(verdictIn(await client.prompt(session, "b", extra)), { verdict: "possibly-incorporated" });
    }
    assert.deepEqual(r.sent(), ["a"]);
  });

  it("keeps keys apart by session and by caller", async (t) => {
    const { r, client, session, connect } = await begin(t);
    await client.prompt(session, "a");
    await client.prompt(await client.newSession(), "a");
    assert.deepEqual(r.effects(), ["a", "a"]);
    r.script({ ledger: { caller: "eve" } });
    assert.equal(await (await connect()).status(session, "a"), "absent");
  });

  it("does not record a safe refusal, fences its attempt, and lets the handler read the key", async (t) => {
    const { r, client, session } = await begin(t, { a: [['refuse:{"retryAfterMs":5}']] });
    assertHas(verdictIn(await client.prompt(session, "a")), { reason: "agent-rejected", retryAfterMs: 5 });
    assertHas(verdictIn(await client.prompt(session, "a")), { reason: "ledger-absent" });
    assert.equal(stopReasonOf(await client.prompt(session, "a", attempt(2))), "end_turn");
    assert.deepEqual(
      r.received("session/prompt").map(({ params }) => params._meta["acp-retry"].key),
      ["a", "a"],
    );
  });

  for (const [what, steps] of [
    ["a bare error", ["act", "error:-32603"]],
    ["a safe refusal that follows activity", ["act", "say", "refuse"]],
  ]) {
    it(`records ${what} as incorporated, and repeats it`, async (t) => {
      const { r, client, session } = await begin(t, { a: [steps] });
      const answer = await client.prompt(session, "a");
      assertHas(verdictIn(answer), { verdict: "incorporated" });
      assert.deepEqual(await client.prompt(session, "a", attempt(2)), answer);
      assert.equal(await client.status(session, "a"), "interrupted");
      assert.deepEqual(r.effects(), ["a"]);
    });
  }

  it("lets a cancel hit its own prompt only, also when it comes first", async (t) => {
    const { r, client, session } = await begin(t, { b: [["mark:running", "await:go", "act", "say"]] });
    await client.prompt(session, "a");
    const b = client.prompt(session, "b");
    await r.marked("running");
    for (const key of ["a", "c"]) client.cancel(session, key);
    assert.equal(await client.status(session, "c"), "cancelled");
    r.mark("go");
    await b;
    assertHas(verdictIn(await client.prompt(session, "c")), { verdict: "safe-to-resend", transient: false });
    assert.deepEqual([r.effects(), r.received("session/cancel")], [["a", "b"], []]);
  });

  it("does not call a turn completed whose file write failed because its client was away", async (t) => {
    const write = JSON.stringify(["fs/write_text_file", { path: "/a", content: "a" }]);
    const { r, client, session, connect } = await begin(t, { a: [[`call:${write}`, "say"]] });
    void client.prompt(session, "a");
    await client.first("the write", ({ method }) => method === "fs/write_text_file");
    client.child.stdin.end();
    const again = await (await connect()).prompt(session, "a");
    assertHas(verdictIn(again), { verdict: "incorporated", cause: "link-closed" });
    assert.deepEqual(r.sent(), ["a"]);
  });

  it("gives the same session for the same key, open in whichever process is asked", async (t) => {
    const { r, client, connect } = await begin(t);
    const keyed = meta({ key: "s" });
    const [one, two] = await Promise.all([client.newSession(keyed), client.newSession(keyed)]);
    await client.prompt(one, "a");
    const other = await connect();
    assert.deepEqual([two, await other.newSession(keyed)], [one, one]);
    assert.deepEqual(other.updates(), [], "no replay comes with a new session");
    assert.equal(stopReasonOf(await other.prompt(one, "b")), "end_turn");
    assert.equal(r.received("session/new").length, 2, "the rig's own, and one for the key");
  });

  it("implements v2's own idempotencyKey for a client that knows nothing of us", async (t) => {
    const { r, client, session, connect } = await begin(t, {}, 2);
    const params = { sessionId: session, prompt: [{ type: "text", text: "a" }], idempotencyKey: "k" };
    const { result } = await client.prompt(session, "a", params);
    assert.deepEqual((await (await connect()).request("session/prompt", params)).result, result);
    assert.equal(
      (await client.request("session/prompt", { ...params, idempotencyKey: "" })).error.code,
      -32602,
    );
    assert.ok(!client.seen.some(({ method }) => method?.startsWith("_")));
    assert.deepEqual(r.effects(), ["a"]);
  });

  it("passes unkeyed traffic unchanged, ids and all, and runs an unkeyed repeat twice", async (t) => {
    const { r, client, session } = await begin(t);
    const odd = {
      jsonrpc: "2.0",
      id: "x",
      method: "_vendor/thing",
      params: { _meta: { trace: 1 } },
      extra: true,
    };
    client.write(odd);
    assertHas((await client.first("the reply", ({ id }) => id === "x")).error, { code: -32601 });
    assert.deepEqual(r.received("_vendor/thing"), [odd]);
    for (const _ of [1, 2]) await client.prompt(session, "a", {});
    assert.deepEqual(r.effects(), ["a", "a"]);
  });

  it("refuses a malformed key, and does not run the prompt without it", async (t) => {
    const { r, client, session } = await begin(t);
    for (const fields of [{ key: 7, attempt: 1 }, { key: "a" }, { key: "a", attempt: 0 }]) {
      assert.equal((await client.prompt(session, "a", meta(fields))).error.code, -32602);
    }
    assert.deepEqual(r.sent(), []);
  });

  it("says why it cannot open its file, and lets nothing through", async (t) => {
    const r = rig(t, { ledger: {} });
    writeFileSync(r.books.path("ledger.db"), "my notes");
    const client = await rawClient(stdioOf(r));
    assert.match(client.refusal.message, /is not an acp-retry ledger/);
    assert.equal(r.starts(), 0);
    await client.close();
  });
});
