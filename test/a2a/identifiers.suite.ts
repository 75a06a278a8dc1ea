import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, until } from "../rig/rig.js";
import { FAULTS } from "./server.mjs";
import { LEDGER, plainClient, stage } from "./stage.js";

const ASKS = { a1: [["question:Which order?"]] };

/** The server's own record of which task took a message. */
async function taskOf(r, { messageId }) {
  const tasks = await (await plainClient(r.server.url)).tasks();
  return tasks.find(({ history }) => history.some((message) => message.messageId === messageId)).id;
}

describe("the identifier rules", { concurrency: 4 }, () => {
  for (const [kind, options] of Object.entries({
    "a stream": {},
    polling: { streaming: false },
    "a ledger": { ledger: LEDGER },
    "a ledger and polling": { ledger: LEDGER, streaming: false },
  })) {
    it(`with ${kind}, an answer goes to the task that asked, and what follows to a new one that refers to it`, async (t) => {
      const r = await stage(t, { ...ASKS, a2: [["question:Which card?"]] }, options);
      const { a1, a2, a3 } = await deliver(await r.open(), prompts("a1", "a2", "a3", "a4"));
      assertHas(a1, { state: "completed", stopReason: "input-required", text: "Which order?" });
      assertHas(a2, { state: "completed", stopReason: "input-required", text: "Which card?" });
      assertHas(a3, { state: "completed", stopReason: "end_turn", text: "did a3" });
      const messages = r.server.messages();
      const task = await taskOf(r, messages[0]);
      assert.deepEqual(
        messages.map(({ taskId, referenceTaskIds }) => [taskId, referenceTaskIds]),
        [
          [undefined, undefined],
          [task, undefined],
          [task, undefined],
          [undefined, [task]],
        ],
      );
      assert.equal(new Set(messages.map(({ contextId }) => contextId)).size, 1);
      assert.equal(new Set(messages.map(({ messageId }) => messageId)).size, 4);
    });
  }

  it("the old question is not taken for the end of its answer's turn", async (t) => {
    const r = await stage(t, { ...ASKS, a2: [["cut", "await:read", "act", "say"]] });
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    await outbox.send(prompts("a2")[0]);
    await until("reads of the waiting task", () => r.server.calls("get").length >= 5);
    r.mark("read");
    assertHas(await outbox.settled("a2"), { state: "completed", stopReason: "end_turn", text: "did a2" });
  });

  it("nor is its status, once the server has moved the question into the history", async (t) => {
    const r = await stage(t, { ...ASKS, a2: [["save", "await:read", "act", "say"]] }, { streaming: false });
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    const { store } = r.server;
    const save = store.save.bind(store);
    // As `TaskManager.update_with_message` of the Python SDK does.
    store.save = (task, context) =>
      save({ ...task, status: { ...task.status, message: undefined } }, context);
    const settled = deliver(outbox, prompts("a2"));
    await Promise.race([settled, until("reads of the task", () => r.server.calls("get").length >= 5)]);
    r.mark("read");
    assertHas((await settled).a2, { state: "completed", stopReason: "end_turn", text: "did a2" });
  });

  it("a task that has ended while it waited is never continued", async (t) => {
    const r = await stage(t, ASKS);
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    const task = await taskOf(r, r.server.messages()[0]);
    await (await plainClient(r.server.url)).cancel(task);
    assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed" });
    assertHas(r.server.messages()[1], { taskId: undefined, referenceTaskIds: [task] });
  });

  it("a failed task is continued by a new message and task, in its context, that refer to it", async (t) => {
    const r = await stage(t, { a1: [["save", "error:1"]] });
    const { a1 } = await deliver(await r.open({ onInterrupted: "continue" }), prompts("a1"));
    assertHas(a1, { state: "completed", attempts: 2 });
    const [first, second] = r.server.messages();
    const referenceTaskIds = [await taskOf(r, first)];
    assertHas(second, { contextId: first.contextId, taskId: undefined, referenceTaskIds });
    assert.notEqual(second.messageId, first.messageId);
    assert.match(second.parts[0].text, /What you did is not known here/);
  });

  it("a retry has the same messageId and contextId", async (t) => {
    const r = await stage(t, {}, { ledger: LEDGER });
    r.server.onNext("send", FAULTS.loseRequest);
    assertHas((await deliver(await r.open(), prompts("a1"))).a1, { state: "completed", attempts: 2 });
    const [first, second] = r.server.messages();
    assert.deepEqual(second, first);
  });

  it("a contextId that the server assigns replaces ours", async (t) => {
    const r = await stage(t, { a1: [["context:theirs", "save", "say"]] });
    const { a1 } = await deliver(await r.open(), prompts("a1", "a2"));
    assertHas(a1, { state: "completed", sessionId: "theirs" });
    assertHas(r.server.messages()[1], { contextId: "theirs" });
  });

  it("a task that waits to be authorized is told of, and waited for", async (t) => {
    const r = await stage(t, { a1: [["need-login", "await:signed-in", "say"]] });
    const settled = deliver(await r.open(), prompts("a1"));
    await until("the warning", () => r.warnings.some((warning) => /Sign in at the portal/.test(warning)));
    r.mark("signed-in");
    assertHas((await settled).a1, { state: "completed", text: "did a1" });
  });
});
