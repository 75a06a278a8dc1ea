import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stopReasonOf } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { editor } from "./editor.js";

const STUCK = [["save", "say", "mark:stuck", "hang"]];

describe("an agent that ignores the editor's cancel", { concurrency: 3 }, () => {
  for (const protocol of [1, 2]) {
    it(`is stopped before the turn is called cancelled, and the session goes on, v${protocol}`, async (t) => {
      const r = rig(t, { one: STUCK });
      const e = await editor(r, protocol);
      const sessionId = await e.newSession();
      const first = e.type(sessionId, "one");
      await r.marked("stuck");
      const [pid] = r.alive();
      e.write({ method: "session/cancel", params: { sessionId } });
      assert.equal(stopReasonOf(await first), "cancelled");
      assert.ok(!r.alive().includes(pid));
      assert.equal(stopReasonOf(await e.type(sessionId, "two")), "end_turn");
      assert.deepEqual([r.sent(), r.received("session/cancel").length], [["one", "two"], 1]);
    });
  }

  it("may finish another session's turn, and the editor is told that it still runs", async (t) => {
    const r = rig(t, { one: STUCK, other: [["save", "mark:other", "await:go", "act", "say"]] });
    const e = await editor(r);
    const sessionId = await e.newSession();
    const first = e.type(sessionId, "one");
    const other = e.type(await e.newSession(), "other");
    await Promise.all([r.marked("stuck"), r.marked("other")]);
    e.write({ method: "session/cancel", params: { sessionId } });
    assert.match((await first).error.message, /did not confirm the cancel.*may still be at work/);
    const next = e.type(sessionId, "two");
    r.mark("go");
    assert.deepEqual([stopReasonOf(await other), stopReasonOf(await next)], ["end_turn", "end_turn"]);
    assert.deepEqual([r.effects(), r.starts()], [["other", "two"], 2]);
  });
});
