// The promises of delivery, under one set of scripts and expectations for every protocol.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { LEDGER, reaches, stage } from "../a2a/stage.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

function acp(protocol) {
  return (t, script) => {
    const r = rig(t, script);
    return { ...r, open: (options = {}) => r.open({ protocol, ...options }) };
  };
}

const DIALECTS = {
  "ACP v1": acp(1),
  "ACP v2": acp(2),
  "A2A over JSON-RPC": (t, script) => stage(t, script),
  "A2A over REST, with a ledger": (t, script) => stage(t, script, { transport: "HTTP+JSON", ledger: LEDGER }),
};

const FAILS = ["save", "act", "say", "error:-32603"];

describe("delivery", () => {
  for (const [dialect, setUp] of Object.entries(DIALECTS)) {
    const test = (name, script, body) =>
      it(name, async (t) => {
        const r = await setUp(t, script);
        await body(r);
      });

    describe(dialect, { concurrency: 4 }, () => {
      test("delivers in order, in one session for each conversation", {}, async (r) => {
        const outbox = await r.open({ concurrency: 3 });
        const { a1, a2, a3, b1, solo } = await deliver(outbox, prompts("a1", "b1", "a2", "solo", "a3"));
        for (const record of [a1, a2, a3, b1, solo])
          assertHas(record, {
            state: "completed",
            text: `did ${record.key}`,
            stopReason: "end_turn",
            attempts: 1,
          });
        assert.deepEqual([a2.sessionId, a3.sessionId], [a1.sessionId, a1.sessionId]);
        assert.equal(new Set([a1.sessionId, b1.sessionId, solo.sessionId]).size, 3);
        assert.deepEqual(
          r.effects().filter((key) => key.startsWith("a")),
          ["a1", "a2", "a3"],
        );
        assert.equal(r.effects().length, 5);
      });

      test("sends no key again in a later run, and keeps the session", {}, async (r) => {
        const first = await r.open();
        await deliver(first, prompts("a1"));
        await first.close();
        const { a1, a2 } = await deliver(await r.open(), prompts("a1", "a2"));
        assertHas(a2, { state: "completed", sessionId: a1.sessionId });
        assert.deepEqual(r.effects(), ["a1", "a2"]);
      });

      test("holds a prompt whose agent died unheard, and blocks only its conversation", {
        a1: [["act", "die"]],
      }, async (r) => {
        const { a1, a2, b1 } = await deliver(await r.open(), prompts("a1", "a2", "b1"));
        assertHas(a1, { state: dialect.includes("ledger") ? "interrupted" : "in-doubt", attempts: 1 });
        assertHas(a2, { state: "queued", blockedBy: "a1" });
        assertHas(b1, { state: "completed" });
        assert.deepEqual(r.effects(), ["a1", "b1"]);
      });

      test("holds a turn whose agent died at work, also in the next run", {
        a1: [["save", "act", "say", "await:heard", "die"]],
      }, async (r) => {
        const first = await r.open();
        await first.send(prompts("a1")[0]);
        await reaches(first, "a1", "accepted");
        r.mark("heard");
        assertHas(await first.settled("a1"), { state: "interrupted", verdict: "incorporated" });
        await first.close();
        assertHas(await (await r.open()).settled("a1"), { state: "interrupted", attempts: 1 });
        assert.deepEqual(r.effects(), ["a1"]);
      });

      test("calls no other end completed, and keeps the text so far", {
        a1: [FAILS],
        b1: [["save", "say", "end:refusal"]],
        c1: [["save", "say", "end:cancelled"]],
      }, async (r) => {
        const { a1, b1, c1 } = await deliver(await r.open(), prompts("a1", "b1", "c1"));
        assertHas(a1, { state: "interrupted", cause: "agent-error", text: "did a1" });
        assertHas(b1, { state: "interrupted", cause: "stopped-early", stopReason: "refusal" });
        assertHas(c1, { state: "interrupted", cause: "stopped-early", stopReason: "cancelled" });
      });

      test("frees a conversation by each resolution", {
        a1: [FAILS],
        b1: [FAILS],
        c1: [FAILS],
        d1: [["save", "say", "error:1"]],
      }, async (r) => {
        const outbox = await r.open();
        for (const [name, resolution, state, effects] of [
          ["a", "done", "completed", ["a1", "a2"]],
          ["b", "drop", "cancelled", ["b1", "b2"]],
          ["c", "resend", "completed", ["c1", "c1", "c2"]],
          ["d", "continue", "completed", ["d1", "d2"]],
        ]) {
          await deliver(outbox, prompts(`${name}1`, `${name}2`));
          await outbox.resolve(`${name}1`, resolution);
          await reaches(outbox, `${name}2`, "completed");
          assertHas(await outbox.get(`${name}1`), { state });
          assert.deepEqual(
            r.effects().filter((key) => key.startsWith(name)),
            effects,
          );
        }
      });

      test("continues a failed turn by policy, unless verify says that it is done", {
        a1: [["save", "say", "error:1"]],
        b1: [FAILS],
      }, async (r) => {
        const verify = ({ key }) => (r.effects().includes(key) ? "done" : "not-done");
        const { a1, b1 } = await deliver(
          await r.open({ onInterrupted: "continue", verify }),
          prompts("a1", "b1"),
        );
        assertHas(a1, { state: "completed", attempts: 2 });
        assertHas(b1, { state: "completed", attempts: 1 });
        assert.deepEqual(r.effects().sort(), ["a1", "b1"]);
      });

      test("cancels a queued prompt and a running one, and lets a racing end win", {
        a1: [["save", "say", "await-cancel", "end:cancelled"]],
        a3: [["save", "say", "await-cancel", "act"]],
      }, async (r) => {
        const outbox = await r.open();
        for (const entry of prompts("a1", "a2", "a3")) await outbox.send(entry);
        await outbox.cancel("a2");
        for (const key of ["a1", "a3"]) {
          await reaches(outbox, key, "accepted");
          await outbox.cancel(key);
        }
        assertHas(await outbox.settled("a1"), { state: "cancelled", attempts: 1 });
        assertHas(await outbox.settled("a2"), { state: "cancelled", attempts: 0 });
        assertHas(await outbox.settled("a3"), { state: "completed" });
        assert.deepEqual(r.effects(), ["a3"]);
      });

      test("ends a silent turn at the deadline, and holds it", {
        a1: [["save", "act", "say", "await-cancel", "end:cancelled"]],
      }, async (r) => {
        const { a1 } = await deliver(await r.open({ timeout: 0.5 }), prompts("a1"));
        assertHas(a1, { state: "interrupted", cause: "timeout", attempts: 1 });
        assert.deepEqual(r.effects(), ["a1"]);
      });

      test("sends each prompt once when two runs share the outbox", {}, async (r) => {
        const keys = ["a1", "b1", "c1", "a2", "b2", "c2"];
        const outboxes = [await r.open(), await r.open()];
        await Promise.all(outboxes.map((outbox) => deliver(outbox, prompts(...keys))));
        assert.deepEqual(r.effects().sort(), keys.toSorted());
      });
    });
  }
});
