// The deduplicating handler, as the SDK's own client and ours see it.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { TaskState } from "@a2a-js/sdk";
import { ContentTypeNotSupportedError } from "@a2a-js/sdk/errors";
import { ServerCallContext } from "@a2a-js/sdk/server";
import { claimOn, EXTENSION_URI, LEDGER_QUERY, statusQuery } from "../../src/a2a/extension.js";
import { a2aTarget, withDeduplication } from "../../src/api/a2a.js";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";
import { FAULTS, startServer } from "./server.mjs";
import { LEDGER, plainClient, spawnServer, stage, TRANSPORTS } from "./stage.js";

const NOW = { returnImmediately: true };
const CANCELLABLE = { m: [["save", "act", "await-cancel", "await:both", "end:cancelled"]] };
const { TASK_STATE_CANCELED, TASK_STATE_COMPLETED } = TaskState;
const failure = (call) => call.then(assert.fail, (error) => error);
const ask = async (client, id) => (await client.get(id)).metadata[EXTENSION_URI];

for (const transport of TRANSPORTS) {
  describe(`the handler over ${transport}`, { concurrency: 4 }, () => {
    async function guarded(t, script = {}, options = {}) {
      const r = await stage(t, script, { transport, ledger: LEDGER, ...options });
      return Object.assign(r, { client: await plainClient(r.server.url) });
    }

    it("gives one task, one cancel effect and one TaskNotFoundError for three sends and three cancels", async (t) => {
      const r = await guarded(t, CANCELLABLE);
      const { client, server } = r;
      const tasks = [
        ...(await Promise.all([client.send("m", NOW), client.send("m", NOW)])),
        await client.send("m", NOW),
      ];
      const [{ id }] = tasks;
      assert.deepEqual(
        [...tasks, ...(await client.tasks())].map((task) => task.id),
        [id, id, id, id],
      );
      const both = Promise.all([client.cancel(id), client.cancel(id)]);
      await until("both cancels", () => server.calls("cancel").length === 2 && r.cancels().length > 0);
      r.mark("both");
      for (const { status } of await both) assert.equal(status.state, TASK_STATE_CANCELED);
      server.purge(id);
      assert.equal((await failure(client.cancel(id))).name, "TaskNotFoundError");
      assert.equal(claimOn(await failure(client.send("m"))).verdict, "incorporated");
      assert.deepEqual([r.effects(), r.cancels()], [["m"], [id]]);
    });

    it("gives copies that block or stream the first one's answer", async (t) => {
      const r = await guarded(t, { m: [["save", "await:copies", "act", "say"]] });
      const streamed = async () => {
        const events = [];
        for await (const { payload } of r.client.stream("m")) {
          events.push(payload);
          if (events.length === 1) r.books.add("streaming", true);
        }
        return events;
      };
      const first = streamed();
      await until("the first stream", () => r.books.lines("streaming").length === 1);
      const copies = Promise.all([r.client.send("m"), streamed()]);
      await until("the second stream", () => r.books.lines("streaming").length === 2);
      r.mark("copies");
      const [blocked, events] = await copies;
      assertHas(blocked, { id: (await first)[0].value.id });
      assert.equal(blocked.artifacts[0].parts[0].content.value, "did m");
      assert.deepEqual(
        events.map(({ $case }) => $case),
        ["task", "artifactUpdate", "statusUpdate"],
      );
      assert.equal(events[2].value.status.state, TASK_STATE_COMPLETED);
      assert.deepEqual(r.effects(), ["m"]);
    });

    it("repeats a bare reply, and an answer that has ended its task", async (t) => {
      const r = await guarded(t, { m: [["act", "reply"]], q: [["question:Which?"]] });
      assert.deepEqual(await r.client.send("m"), await r.client.send("m"));
      const { id: taskId } = await r.client.send("q");
      assert.deepEqual(await r.client.send("answer", { taskId }), await r.client.send("answer", { taskId }));
      assert.deepEqual(r.effects(), ["m", "answer"]);
    });

    it("keeps users and tenants apart", async (t) => {
      const r = await guarded(t);
      const ada = await plainClient(r.server.url, { "x-user": "ada" });
      const tasks = [await r.client.send("m"), await ada.send("m"), await ada.send("m", { tenant: "acme" })];
      assert.equal(new Set(tasks.map(({ id }) => id)).size, 3);
      assertHas(await ada.send("m", { tenant: "" }), { id: tasks[1].id });
      assert.notEqual((await ask(ada, LEDGER_QUERY)).ledgerId, (await ask(r.client, LEDGER_QUERY)).ledgerId);
      assert.equal(r.effects().length, 3);
    });

    it("says on each error whether the message may go again", async (t) => {
      const r = await guarded(t);
      const { id: taskId } = await r.client.send("m");
      const { ledgerId, state } = await ask(r.client, statusQuery("late", 1));
      const as = (attempt, id = ledgerId) => ({ metadata: { [EXTENSION_URI]: { attempt, ledgerId: id } } });
      assert.equal(state, "absent");
      for (const [text, fields, verdict, transient] of [
        ["late", as(1), "safe-to-resend", true],
        ["to an ended task", { taskId }, "safe-to-resend", false],
        ["other content", { messageId: "m" }, "possibly-incorporated", false],
        ["elsewhere", as(1, "another ledger"), "possibly-incorporated", false],
      ])
        assertHas(claimOn(await failure(r.client.send(text, fields))), { verdict, transient });
      await r.client.send("late", as(2));
      assert.deepEqual(r.effects(), ["m", "late"]);
    });

    it("keeps the key of a message that ran and then met an unsupported content type", async (t) => {
      const r = await guarded(t, { turn: ["act", "say"] });
      r.server.store.save = () => Promise.reject(new ContentTypeNotSupportedError());
      for (const _ of [1, 2])
        assertHas(claimOn(await failure(r.client.send("m"))), { verdict: "possibly-incorporated" });
      assert.deepEqual(r.effects(), ["m"]);
    });

    it("lets our client resend what was lost or met a gateway's error, and read a lost reply", async (t) => {
      const r = await guarded(t, { c1: [["act", "reply"]] });
      const outbox = await r.open();
      for (const [key, fault, attempts] of [
        ["a1", FAULTS.loseRequest, 2],
        ["b1", FAULTS.status(503), 2],
        ["c1", FAULTS.loseAnswer, 1],
      ]) {
        r.server.onNext("send", fault);
        assertHas((await deliver(outbox, prompts(key)))[key], {
          state: "completed",
          text: `did ${key}`,
          attempts,
        });
      }
      assert.deepEqual(r.effects(), ["a1", "b1", "c1"]);
    });

    it("lets our client answer in a new task when the waiting one has just ended", async (t) => {
      const r = await guarded(t, { a1: [["question:Which?"]] });
      const outbox = await r.open();
      await deliver(outbox, prompts("a1"));
      r.server.onNext("send", (_request, _response, next) =>
        r.client.cancel(r.server.messages()[1].taskId).then(() => next()),
      );
      assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed", attempts: 2 });
      assert.deepEqual(r.effects(), ["a2"]);
    });
  });
}

describe("the handler's ledger", { concurrency: 4 }, () => {
  it("passes the drill across kills of the server", async (t) => {
    const r = rig(t, { ...CANCELLABLE, unheard: [["act", "mark:acted", "hang"]] });
    const options = { ledger: LEDGER, durable: true };
    const first = await spawnServer(t, r, options);
    let client = await plainClient(first.url);
    const { id } = await client.send("m", NOW);
    assertHas(await client.send("m", NOW), { id });
    r.mark("both");
    await client.cancel(id);
    const unheard = failure(client.send("unheard"));
    await r.marked("acted");
    await Promise.all([first.kill(), unheard]);

    const second = await spawnServer(t, r, options);
    client = await plainClient(second.url);
    assertHas(await client.send("m", NOW), { id });
    assert.equal((await client.cancel(id)).status.state, TASK_STATE_CANCELED);
    assert.equal(claimOn(await failure(client.send("unheard"))).verdict, "possibly-incorporated");
    assert.equal((await client.tasks()).length, 1);
    await second.kill();

    const third = await startServer(r.folder, options);
    t.after(third.stop);
    third.purge(id);
    assert.equal((await failure((await plainClient(third.url)).cancel(id))).name, "TaskNotFoundError");
    assert.deepEqual([r.effects(), r.books.lines("cancels")], [["m", "unheard"], [id]]);
  });

  it("is shared by two servers", async (t) => {
    const r = await stage(t, {}, { ledger: LEDGER });
    const other = await startServer(r.folder, { ledger: LEDGER });
    t.after(other.stop);
    const clients = await Promise.all([r.server.url, other.url].map((url) => plainClient(url)));
    const tasks = await Promise.all([...clients, ...clients].map((client) => client.send("m")));
    assert.equal(new Set(tasks.map(({ id }) => id)).size, 1);
    assert.deepEqual(r.effects(), ["m"]);
  });

  it("lets one cancel through at a time, of those that reach two handlers", async (t) => {
    let inner: Parameters<typeof withDeduplication>[0];
    const wrap = (handler, wrapped) => {
      inner = wrapped;
      return handler;
    };
    const r = await stage(t, CANCELLABLE, { ledger: LEDGER, wrap });
    const client = await plainClient(r.server.url);
    const { id } = await client.send("m", NOW);
    const first = client.cancel(id);
    await until("the first cancel", () => r.cancels().length === 1);
    const other = await withDeduplication(inner, { db: r.books.path(LEDGER) });
    t.after(other.close);
    const reads = t.mock.method(inner, "getTask").mock;
    const second = other.cancelTask({ id, tenant: "", metadata: undefined }, new ServerCallContext());
    await until("the second to wait", () => reads.callCount() >= 2 || r.cancels().length > 1);
    r.mark("both");
    for (const { status } of await Promise.all([first, second]))
      assert.equal(status.state, TASK_STATE_CANCELED);
    assert.deepEqual(r.cancels(), [id]);
  });

  it("still refuses a message whose answer it has pruned", async (t) => {
    const r = await stage(t, {}, { ledger: LEDGER });
    const client = await plainClient(r.server.url);
    await client.send("m");
    await r.server.restart({ retain: "0s" });
    assert.match((await failure(client.send("m"))).message, /pruned/);
    assert.deepEqual(r.effects(), ["m"]);
  });

  for (const [what, ledger] of [
    ["wiped", "new.db"],
    ["taken away", undefined],
  ]) {
    it(`is not believed by our client once it is ${what}`, async (t) => {
      const r = await stage(t, { a1: [["act", "mark:acted", "hang"]] }, { ledger: LEDGER });
      const settled = deliver(await r.open(), prompts("a1"));
      await r.marked("acted");
      await r.server.restart({ ledger });
      r.server.cut();
      assertHas((await settled).a1, { state: "in-doubt", attempts: 1 });
      assert.deepEqual(r.effects(), ["a1"]);
    });
  }

  it("is not believed over a task that a process without it has made", async (t) => {
    const wrap = (handler, inner) => ({ ...handler, sendMessageStream: inner.sendMessageStream.bind(inner) });
    const r = await stage(t, {}, { ledger: LEDGER, wrap });
    r.server.onNext("send", FAULTS.loseAnswer);
    assertHas((await deliver(await r.open(), prompts("a1"))).a1, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("does not tell a client whose credentials now name another user that its message is absent", async (t) => {
    const r = await stage(t, { a1: [["act", "mark:acted", "hang"]] }, { ledger: LEDGER });
    const as = (user) => ({ target: a2aTarget(r.server.url, { headers: { "x-user": user } }) });
    const settled = deliver(await r.open(as("ada")), prompts("a1"));
    await r.marked("acted");
    const asBob = (request, _response, next) => {
      request.headers["x-user"] = "bob";
      next();
    };
    r.server.onNext("get", asBob);
    r.server.cut();
    assertHas((await settled).a1, { state: "in-doubt", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("must be a file, and cannot be declared on a card that is already signed", async () => {
    const handlerWith = (card) => ({ getAgentCard: async () => card });
    await assert.rejects(withDeduplication(handlerWith({}), { db: ":memory:" }), /give it a file/);
    await assert.rejects(withDeduplication(handlerWith({ signatures: [{}] })), /signed card must list/);
  });
});
