import assert from "node:assert/strict";
import { describe, it } from "node:test";
import Database from "better-sqlite3";
import { newUrl, skip } from "../postgres/cluster.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const update = (sessionUpdate, fields) => `update:${JSON.stringify({ sessionUpdate, ...fields })}`;
const total = (amount) => update("usage_update", { used: 1, size: 2, cost: { amount, currency: "USD" } });
const untimed = (entries) => entries.map(({ at: _, from: __, ...entry }) => entry);
const DIFF = { path: "/shop/a.txt", oldText: "one\n", newText: "two\n" };
const TEST = { toolCallId: "t", kind: "execute", title: "npm test" };
const WORK = [
  "say:Let me look.",
  update("tool_call", { ...TEST, status: "in_progress", rawInput: { command: "npm test" } }),
  update("tool_call_update", { toolCallId: "t", _meta: { terminal_output_delta: { data: "1 fai" } } }),
  update("tool_call_update", { toolCallId: "t", _meta: { terminal_output_delta: { data: "led\u0000" } } }),
  update("tool_call_update", { toolCallId: "t", status: "completed", rawOutput: { exit_code: 1 } }),
  update("tool_call", {
    toolCallId: "e",
    kind: "edit",
    title: "Edit a.txt",
    status: "completed",
    content: [{ type: "diff", ...DIFF }],
  }),
];
const WORKED = [
  { type: "message", text: "Let me look." },
  {
    type: "tool-call",
    id: "t",
    kind: "execute",
    title: "npm test",
    status: "failed",
    input: '{"command":"npm test"}',
    output: "1 failed\u0000",
    exitCode: 1,
  },
  { type: "tool-call", id: "e", kind: "edit", title: "Edit a.txt", status: "completed", diffs: [DIFF] },
  { type: "message", text: "Fixed." },
].map((entry) => ({ ...entry, attempt: 1 }));

async function all(updates) {
  const found = [];
  for await (const each of updates) found.push(each);
  return found;
}

for (const backEnd of ["SQLite", "Postgres"]) {
  describe(`on ${backEnd}`, { concurrency: 2, skip: backEnd === "Postgres" && skip }, () => {
    const dbOf = async (r) => (backEnd === "Postgres" ? newUrl() : r.db);

    it("a transcript has the messages, calls and diffs, until it is pruned", async (t) => {
      const r = rig(t, { a1: [[...WORK, total(0.25), "say:Fixed."]] });
      const outbox = await r.open({ db: await dbOf(r) });
      await deliver(outbox, prompts("a1"));
      assert.deepEqual(untimed(await outbox.transcript("a1")), WORKED);
      assert.equal(await outbox.prune({ olderThan: "0s" }), 1);
      assert.deepEqual(await outbox.transcript("a1"), []);
      assert.deepEqual((await outbox.stats()).cost, [{ amount: 0.25, currency: "USD" }]);
    });

    it("a watch follows another worker's turn, and goes on from any cursor", async (t) => {
      const r = rig(t, { a1: [[...WORK, "await:seen", "say:Fixed."]] });
      const db = await dbOf(r);
      const [, reader] = [await r.open({ db }), await r.open({ db, agent: undefined })];
      await reader.send(prompts("a1")[0]);
      const updates = [];
      for await (const each of reader.watch("a1")) {
        updates.push(each);
        if (each.id === "e") r.mark("seen");
      }
      assertHas(updates.at(-1).record, { state: "completed", text: "Let me look.\n\nFixed." });
      const said = updates.filter(({ type }) => type !== "state");
      assert.equal(said.map(({ text = "" }) => text).join(""), "Let me look.\n\nFixed.");
      for (const [index, { cursor }] of said.entries()) {
        const rest = await all(reader.watch("a1", { after: cursor }));
        assert.deepEqual(rest, [...said.slice(index + 1), updates.at(-1)]);
      }
    });

    it("stats count a prompt as waiting only once it is due", async (t) => {
      const r = rig(t);
      const db = await dbOf(r);
      const outbox = await r.open({ db, agent: undefined });
      await outbox.send({ key: "later", prompt: "later", runAt: "2099-01-01T00:00Z" });
      assertHas(await outbox.stats(), { waitingSince: null, workers: [], cost: [], held: 0 });
      const { createdAt } = await outbox.send({ key: "now", prompt: "now" });
      assert.equal((await outbox.stats()).waitingSince, createdAt);
      await (await r.open({ db })).settled("now");
      const { counts, workers, waitingSince } = await outbox.stats();
      assertHas(counts, { queued: 1, completed: 1, rejected: 0 });
      assert.deepEqual([workers.map(({ pid }) => pid), waitingSince], [[process.pid], null]);
    });
  });
}

describe("a transcript", { concurrency: 2 }, () => {
  it("costs a quick turn no row, and is read from its answer", async (t) => {
    const r = rig(t);
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    assert.deepEqual(untimed(await outbox.transcript("a1")), [
      { type: "message", text: "did a1", attempt: 1 },
    ]);
    const file = new Database(r.db, { readonly: true });
    t.after(() => file.close());
    assert.equal(file.prepare("SELECT count(*) FROM transcripts").pluck().get(), 0);
  });

  it("keeps each attempt, and names a call that was denied", async (t) => {
    const r = rig(t, { a1: [["say:First.", "tool:pending", "ask", "tool:completed"], ["say:Second."]] });
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    await outbox.resolve("a1", "resend");
    await outbox.settled("a1");
    const entries = await outbox.transcript("a1");
    assert.deepEqual(
      entries.map(({ attempt, text, status }) => `${attempt} ${text ?? status}`),
      ["1 First.", "1 denied", "2 Second."],
    );
  });

  it("drops words that the agent took back", async (t) => {
    const anew = update("agent_message_chunk", {
      content: { type: "text", text: "Right." },
      _meta: { reset: true },
    });
    const r = rig(t, { a1: [["say:Rather wrong.", "await:seen", anew]] });
    const outbox = await r.open();
    await outbox.send(prompts("a1")[0]);
    let answer = "";
    for await (const { type, from, text } of outbox.watch("a1")) {
      if (type !== "message") continue;
      answer = answer.slice(0, from) + text;
      r.mark("seen");
    }
    assert.equal(answer, "Right.");
    assertHas((await outbox.transcript("a1"))[0], { text: "Right." });
  });

  it("is bounded, and keeps the end of an output and the changed lines of a long file", async (t) => {
    const filler = "same\n".repeat(10_000);
    const diff = {
      type: "diff",
      path: "a",
      oldText: `${filler}old\n${filler}`,
      newText: `${filler}new\n${filler}`,
    };
    const call = (toolCallId, fields) =>
      update("tool_call", { ...TEST, toolCallId, status: "completed", ...fields });
    const flood = Array.from({ length: 300 }, (_, at) =>
      call(`c${at}`, { rawOutput: `${"x".repeat(9_000)}end` }),
    );
    const r = rig(t, { a1: [[call("d", { content: [diff] }), ...flood, "say:Done."]] });
    const outbox = await r.open();
    assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "completed", text: "Done." });
    const entries = await outbox.transcript("a1");
    assert.deepEqual(entries[0].diffs, [{ path: "a", oldText: "old\n", newText: "new\n" }]);
    assert.match(entries[1].output, /^…x{7997}end$/);
    assert.deepEqual(
      entries.slice(-2).map(({ type }) => type),
      ["cut", "message"],
    );
    assert.ok(JSON.stringify(entries).length < 2_200_000);
  });
});

describe("a record", { concurrency: 2 }, () => {
  it("has its own share of the session's running total, and the tokens of all its attempts", async (t) => {
    const usage = { inputTokens: 10, outputTokens: 2, totalTokens: 12, cachedReadTokens: null };
    const end = (stopReason) => `respond:${JSON.stringify({ stopReason, usage })}`;
    const turns = {
      a1: [["say", total(0.05), total(0.1)]],
      a2: [
        ["say", total(0.3), total(0), end("max_tokens")],
        ["say", total(0.4), end("end_turn")],
      ],
      // The agent has begun to count anew.
      a3: [["say", total(0.07)]],
    };
    const outbox = await rig(t, turns).open();
    await deliver(outbox, prompts("a1", "a2"));
    await outbox.resolve("a2", "resend");
    await deliver(outbox, prompts("a3", "solo"));
    const records = await outbox.list();
    assert.deepEqual(
      records.map(({ cost }) => cost?.amount),
      [0.1, 0.3, 0.07, undefined],
    );
    assert.deepEqual(records[1].usage, { inputTokens: 20, outputTokens: 4, totalTokens: 24 });
    assert.deepEqual((await outbox.stats()).cost, [{ amount: 0.47, currency: "USD" }]);
  });

  it("tells when it was settled, and on whose word", async (t) => {
    const stops = [["say", "end:max_tokens"]];
    const r = rig(t, { verified: stops, resolved: stops });
    const outbox = await r.open({ verify: ({ key }) => (key === "verified" ? "done" : "unknown") });
    const { resolved } = await deliver(outbox, prompts("plain", "verified", "resolved"));
    assertHas(resolved, { state: "interrupted", settledAt: null, settledBy: null, cwd: r.folder });
    const before = new Date().toISOString();
    assert.ok((await outbox.resolve("resolved", "done")).settledAt >= before);
    const records = await outbox.list();
    assert.deepEqual(
      records.map(({ settledBy }) => settledBy),
      ["agent", "verify", "user"],
    );
    assert.ok(records.every(({ createdAt, settledAt }) => createdAt < before && createdAt <= settledAt));
  });
});

it("list gives pages", async (t) => {
  const outbox = await rig(t).open({ agent: undefined });
  for (const entry of prompts("a1", "b1", "a2", "a3")) await outbox.send(entry);
  const page = async (after) =>
    (await outbox.list({ conversation: "a", limit: 2, after })).map(({ key }) => key);
  assert.deepEqual([await page(), await page("a2"), await page("a3")], [["a1", "a2"], ["a3"], []]);
  await assert.rejects(page("nobody"), { code: "unknown-key" });
});

it("a watch ends with an error for an unknown key, a bad cursor, an abort and a close", async (t) => {
  const outbox = await rig(t).open({ agent: undefined });
  await outbox.send(prompts("a1")[0]);
  await assert.rejects(all(outbox.watch("nobody")), { code: "unknown-key" });
  await assert.rejects(all(outbox.watch("a1", { after: "soon" })), { code: "bad-input" });
  await assert.rejects(all(outbox.watch("a1", { signal: AbortSignal.timeout(20) })), {
    name: "TimeoutError",
  });
  const updates = outbox.watch("a1");
  assertHas((await updates.next()).value.record, { state: "queued" });
  await Promise.all([assert.rejects(updates.next(), { code: "closed" }), outbox.close()]);
});

it("a rejoin repeats nothing in the transcript, and charges nothing twice", async (t) => {
  const r = rig(t, { a1: [[total(0.1), total(0.2), ...WORK, "await:killed", total(0.3), "say:Fixed."]] });
  const { address } = await serve(r);
  const run = () => r.start(["run", r.inbox(prompts("a1")), "--connect", address]);
  const reader = await r.open({ agent: undefined });
  await reader.send(prompts("a1")[0]);
  const first = run();
  const seen = [];
  for await (const each of reader.watch("a1")) {
    seen.push(each);
    if (each.id !== "e") continue;
    first.child.kill("SIGKILL");
    await first.done;
    r.mark("killed");
    run();
  }
  assert.deepEqual(untimed(await reader.transcript("a1")), WORKED);
  assert.deepEqual(
    seen
      .filter(({ type }) => type !== "state")
      .map(({ text, id, status }) => text?.trim() ?? `${id} ${status}`),
    ["Let me look.", "t in_progress", "t failed", "e completed", "Fixed."],
  );
  assertHas(seen.at(-1).record, { state: "completed", attempts: 1, cost: { amount: 0.3, currency: "USD" } });
});
