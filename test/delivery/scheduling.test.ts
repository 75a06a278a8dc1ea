import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";

const withExtras = (key: string, extras: object) => ({ ...prompts(key)[0], ...extras });

describe("what goes when", { concurrency: 2 }, () => {
  it("a higher priority goes first, but never ahead in its own conversation", async (t) => {
    const r = rig(t);
    const priorities = { a1: 0, b1: 9, b2: -1, a2: 20, c1: 5 };
    await r.run(Object.entries(priorities).map(([key, priority]) => withExtras(key, { priority })));
    assert.deepEqual(r.sent(), ["b1", "c1", "a1", "a2", "b2"]);
  });

  it("a prompt that is stored during its conversation's turn keeps its place in the queue", async (t) => {
    const r = rig(t, { a1: [["act", "await:go", "say"]] });
    const outbox = await r.open({ concurrency: 1 });
    await outbox.send(prompts("a1")[0]);
    await until("the first turn", () => r.effects().length === 1);
    for (const entry of prompts("a2", "b1")) await outbox.send(entry);
    r.mark("go");
    await outbox.settled("b1");
    assert.deepEqual(r.sent(), ["a1", "a2", "b1"]);
  });

  it("a turn completes once if an order lands just before its last commit", async (t) => {
    const r = rig(t, { a1: [["say", "act", "await:go"]] });
    const outbox = await r.open({ concurrency: 1 });
    await outbox.send(prompts("a1")[0]);
    await until("the answer to be stored", async () => (await outbox.get("a1")).text);
    for (const entry of prompts("a2", "b1")) await outbox.send(entry);
    await outbox.cancel("a2");
    r.mark("go");
    await outbox.settled("b1");
    assertHas(await outbox.get("a1"), { state: "completed", attempts: 1 });
    assert.deepEqual(r.sent(), ["a1", "b1"]);
  });

  it("a prompt waits for its runAt with those behind it, and holds up no run that is not about it", async (t) => {
    const r = rig(t);
    const storing = await r.open({ agent: undefined });
    const runAt = new Date(Date.now() + 86_400_000);
    for (const entry of [...prompts("a1"), withExtras("a2", { runAt }), ...prompts("a3")])
      await storing.send(entry);
    assert.equal((await r.run(prompts("b1"))).code, 0);
    assert.deepEqual(r.sent(), ["a1", "b1"]);

    const soon = new Date(Date.now() + 1_500).toISOString();
    const { a2 } = await r.run([withExtras("a2", { runAt: soon, team: "blue" })]);
    assertHas(a2, { state: "completed", runAt: soon, meta: { team: "blue" } });
    const [{ timeline }] = (await r.cli("show", "a2", "--format", "json")).lines();
    assert.ok(timeline.find(({ text }) => text.startsWith("attempt")).at >= soon);
    assertHas(await storing.send(withExtras("a2", { team: "red" })), {
      state: "completed",
      meta: { team: "blue" },
    });
    await storing.prune({ olderThan: "0" });
    assertHas(await storing.get("a2"), { meta: null });
  });

  it("perCwd keeps a folder to one turn, and gives the free slot to another folder", async (t) => {
    const r = rig(t, { first: [["await:go", "act", "say"]], other: [["act", "say"]] });
    mkdirSync(r.books.path("elsewhere"));
    const outbox = await r.open({ concurrency: 3, perCwd: 1 });
    for (const entry of prompts("first", "second")) await outbox.send(entry);
    await deliver(outbox, [withExtras("other", { cwd: "elsewhere" })]);
    assertHas(await outbox.get("second"), { state: "queued" });
    r.mark("go");
    await outbox.settled("second");
    assert.deepEqual(r.effects(), ["other", "first", "second"]);
  });

  it("--verify-first sends only what is known not to be done, also in a CI re-run with no outbox", async (t) => {
    const r = rig(t);
    const verify = `case $(cat) in *'"key":"done"'*) echo done;; *'"key":"new"'*) echo not-done;; *) exit 1;; esac`;
    const args = ["run", r.inbox(prompts("done", "unsure", "new")), "--format", "json", "--verify-first"];
    const env = { GITHUB_RUN_ATTEMPT: "2" };
    const { code, records } = await r.start([...args, "--verify", verify, ...r.target], { env }).done;
    assertHas(records().done, { state: "completed", attempts: 0 });
    assertHas(records().unsure, { state: "queued", cause: "action-unconfirmed" });
    assert.deepEqual([code, r.sent()], [6, ["new"]]);
    assert.equal((await r.cli(...args, "--verify", "echo not-done", ...r.target)).code, 0);
    assert.deepEqual(r.sent(), ["new", "unsure"]);
    await assert.rejects(r.open({ verifyFirst: true }), /the option verifyFirst needs the option verify/);
  });
});
