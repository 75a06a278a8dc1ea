import assert from "node:assert/strict";
import { describe, it } from "node:test";
import Database from "better-sqlite3";
import { assertHas, prompts, rig, until } from "../rig/rig.js";

describe("two runs on one outbox", { concurrency: 3 }, () => {
  it("take the conversations that nobody owns, wait for the rest, and send each prompt once", async (t) => {
    const r = rig(t, {
      a1: [["save", "mark:a1 began", "await:b1 done", "act", "say"]],
      b1: [["act", "mark:b1 done", "say"]],
    });
    const inbox = prompts("a1", "a2", "b1");
    const first = r.startRun(inbox);
    await r.marked("a1 began");
    for (const { code, lines } of await Promise.all([first.done, r.startRun(inbox).done])) {
      assert.equal(code, 0);
      assert.deepEqual(
        lines()
          .map(({ key, state }) => `${key} ${state}`)
          .sort(),
        ["a1 completed", "a2 completed", "b1 completed"],
      );
    }
    assert.deepEqual(r.effects(), ["b1", "a1", "a2"]);
  });

  it("replace a killed owner at once, and hold its turn", async (t) => {
    const r = rig(t, { a1: [["save", "act", "mark:a1 began", "hang"]] });
    const first = r.startRun(prompts("a1"));
    await r.marked("a1 began");
    const second = r.startRun(prompts("a1", "b1"));
    await until("the second run's own work", () => r.effects().includes("b1"));
    first.child.kill("SIGKILL");
    assertHas((await second.done).records().a1, {
      state: "interrupted",
      cause: "client-crashed",
      attempts: 1,
    });
    assert.deepEqual(r.effects(), ["a1", "b1"]);
    assert.deepEqual(r.alive(), []);
  });

  it("let an owner that was frozen past its lease neither send nor grant when it wakes", async (t) => {
    const r = rig(t, { a1: [["save", "say", "mark:a1 began", "await:frozen", "ask", "act", "say"]] });
    const first = r.startRun(prompts("a1", "a2"), "--approve-all");
    await r.marked("a1 began");
    const db = new Database(r.db);
    t.after(() => db.close());
    // Frozen while we hold the write lock, so that it is not frozen with the lock in hand.
    db.transaction(() => {
      first.child.kill("SIGSTOP");
      db.exec("UPDATE workers SET expires_at = 0");
    }).immediate();
    r.mark("frozen");
    assertHas((await r.run(prompts("a1", "a2"), "--approve-all")).a1, { state: "interrupted" });
    first.child.kill("SIGCONT");
    const { code, stderr } = await first.done;
    assert.match(stderr, /another run took over/);
    assert.equal(code, 6);
    assert.deepEqual(r.sent(), ["a1"]);
    assert.deepEqual(r.effects(), []);
  });
});
