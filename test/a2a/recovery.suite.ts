// What the client does when a call to the plain SDK server fails.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ContentTypeNotSupportedError } from "@a2a-js/sdk/errors";
import { assertHas, deliver, prompts, until } from "../rig/rig.js";
import { FAULTS } from "./server.mjs";
import { plainClient, reaches, stage, TRANSPORTS } from "./stage.js";

const DONE = { state: "completed", text: "did a1", attempts: 1 };
const IN_DOUBT = { state: "in-doubt", verdict: "possibly-incorporated", attempts: 1 };

for (const transport of TRANSPORTS) {
  describe(`a plain server over ${transport}`, { concurrency: 4 }, () => {
    const plain = (t, script = {}, options = {}) => stage(t, script, { transport, ...options });
    const sendOne = async (r, options = {}) => (await deliver(await r.open(options), prompts("a1"))).a1;

    it("runs one messageId three times", async (t) => {
      const r = await plain(t);
      const client = await plainClient(r.server.url);
      for (let sends = 0; sends < 3; sends++) await client.send("m");
      assert.deepEqual(r.effects(), ["m", "m", "m"]);
    });

    it("completes with the answer, by our own contextId, when the connection is cut after the task ran", async (t) => {
      const r = await plain(t);
      r.server.onNext("send", FAULTS.loseAnswer);
      assertHas(await sendOne(r), { ...DONE, sessionId: r.server.messages()[0].contextId });
      assert.deepEqual(r.effects(), ["a1"]);
      assert.equal(r.server.calls("send").length, 1);
    });

    it("does not read a dropped connection as a failure, since the execution goes on", async (t) => {
      const r = await plain(t, { a1: [["save", "cut", "await:rejoined", "act", "say"]] });
      r.server.onNext("subscribe", (_request, _response, next) => next(r.mark("rejoined")));
      assertHas(await sendOne(r), DONE);
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("subscribes again to a stream that closes early, and takes the whole text from the task", async (t) => {
      const r = await plain(t, {
        a1: [["say:one ", "await:heard", "end-stream", "say:two ", "await:back", "say:three"]],
      });
      const outbox = await r.open();
      await outbox.send(prompts("a1")[0]);
      await reaches(outbox, "a1", "accepted");
      r.server.onNext("subscribe", (_request, _response, next) => next(r.mark("back")));
      r.mark("heard");
      assertHas(await outbox.settled("a1"), { ...DONE, text: "one two three" });
    });

    it("follows a stream that opens with an update, and no snapshot", async (t) => {
      const wrap = (handler) => {
        const stream = handler.sendMessageStream.bind(handler);
        return Object.assign(handler, {
          async *sendMessageStream(...call) {
            for await (const event of stream(...call)) if (event.payload.$case !== "task") yield event;
          },
        });
      };
      const r = await plain(t, {}, { wrap });
      assertHas(await sendOne(r), DONE);
      assert.deepEqual(r.server.calls("list"), []);
    });

    it("resends after a refused connection, at no cost to the prompt", async (t) => {
      const r = await plain(t);
      const states = [];
      const onChange = ({ key, state, reason }) => {
        if (key !== "a2" || state !== "queued" || reason === null) return;
        states.push(reason);
        if (states.length === 1) void r.server.listen();
      };
      const outbox = await r.open({ onChange, maxAttempts: 1 });
      await deliver(outbox, prompts("a1"));
      r.server.refuse();
      assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed", attempts: 1 });
      assert.equal(states[0], "not-sent");
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });

    it("holds a send that was reset and cannot be found", async (t) => {
      const r = await plain(t);
      r.server.onNext("send", (request) => request.socket.resetAndDestroy());
      assertHas(await sendOne(r), { ...IN_DOUBT, cause: "link-closed" });
      assert.equal(r.server.calls("send").length, 1);
    });

    it("holds a send whose task is not published yet, and the next run finds it", async (t) => {
      const r = await plain(t, { a1: [["act", "cut", "await:publish", "save", "say"]] });
      const first = await r.open();
      assertHas((await deliver(first, prompts("a1"))).a1, IN_DOUBT);
      await first.close();
      r.mark("publish");
      const client = await plainClient(r.server.url);
      await until("the task", async () => (await client.tasks()).length === 1);
      assertHas(await sendOne(r), DONE);
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("takes a bare reply for the answer, and holds one that is lost, since it is never listed", async (t) => {
      const r = await plain(t, { turn: ["act", "reply"] });
      const outbox = await r.open();
      assertHas((await deliver(outbox, prompts("a1"))).a1, DONE);
      r.server.onNext("send", FAULTS.loseAnswer);
      assertHas((await deliver(outbox, prompts("a2"))).a2, IN_DOUBT);
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });

    /** Loses the answer to a1, and then puts three newer tasks in its context, on pages of two. */
    async function buried(t) {
      const r = await plain(t, { other: Array(3).fill(["question:Which?"]) });
      const client = await plainClient(r.server.url);
      r.server.store.pageSize = 2;
      r.server.onNext("send", FAULTS.loseAnswer);
      const others = [];
      r.server.onNext("list", async (_request, _response, next) => {
        const { contextId } = r.server.messages()[0];
        const ended = Date.now();
        await until("a later timestamp", () => Date.now() > ended);
        for (const messageId of "xyz") others.push(await client.send("other", { messageId, contextId }));
        next();
      });
      return { r, others };
    }

    it("reads every page of the listing", async (t) => {
      const { r } = await buried(t);
      assertHas(await sendOne(r), DONE);
      assert.ok(r.server.calls("list").length >= 2);
    });

    it("holds a send that paging skips because tasks change meanwhile", async (t) => {
      const { r, others } = await buried(t);
      const { store } = r.server;
      const list = store.list.bind(store);
      let tick = Date.now() + 60_000;
      store.list = async (params, context) => {
        // The task at which the first page ended moves, and the SDK then gives an empty second page.
        for (const task of params.pageToken ? others : [])
          await store.save(
            { ...task, status: { ...task.status, timestamp: new Date(tick++).toISOString() } },
            context,
          );
        return list(params, context);
      };
      assertHas(await sendOne(r), IN_DOUBT);
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("takes no error for proof: one that says the request was malformed can follow a run", async (t) => {
      const r = await plain(t, { turn: ["act", "vanish"] }, { streaming: false });
      const error = await (await plainClient(r.server.url))
        .send("m", { returnImmediately: true })
        .catch((e) => e);
      assert.deepEqual([error.name, error.envelopeCode ?? -32602], ["RequestMalformedError", -32602]);
      assertHas(await sendOne(r), { ...IN_DOUBT, cause: "agent-error" });
      assert.deepEqual(r.effects(), ["m", "a1"]);
    });

    it("takes UnsupportedOperation for no proof either", async (t) => {
      const r = await plain(t, { a1: [["act", "update-first"]] });
      assertHas(await sendOne(r), { ...IN_DOUBT, cause: "agent-error" });
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("reads the history when a task refuses an answer that has itself ended the task", async (t) => {
      const r = await plain(t, { a1: [["question:Which order?"]] });
      const outbox = await r.open();
      await deliver(outbox, prompts("a1"));
      const client = await plainClient(r.server.url);
      // A gateway that retries by itself: its first copy runs, and we hear only of the second.
      r.server.onNext("send", async (_request, _response, next) => {
        const { messageId, taskId } = r.server.messages()[1];
        await client.send("a2", { messageId, taskId });
        next();
      });
      assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed", text: "did a2" });
      assert.deepEqual(r.effects(), ["a2"]);
    });

    it("does not take the end of a task for the end of an answer that never reached it", async (t) => {
      const r = await plain(t, { a1: [["question:Which order?"]] });
      const outbox = await r.open();
      await deliver(outbox, prompts("a1"));
      const client = await plainClient(r.server.url);
      r.server.onNext("send", async (_request, _response, next) => {
        await client.send("someone else", { taskId: r.server.messages()[1].taskId });
        next();
      });
      assertHas((await deliver(outbox, prompts("a2"))).a2, IN_DOUBT);
      assert.deepEqual(r.effects(), ["someone else"]);
    });

    it("ends the wait for a task that a killed server has left working", async (t) => {
      const r = await plain(t, { a1: [["save", "act", "say", "hang"]] }, { durable: true });
      r.server.onNext("send", (_request, _response, next) => {
        void until("the saved task", () => r.books.lines("tasks").length === 2).then(r.server.die);
        next();
      });
      assertHas(await sendOne(r, { idleTimeout: 1 }), {
        state: "interrupted",
        cause: "timeout",
        attempts: 1,
      });
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("runs the cancel hook twice for two cancels at once", async (t) => {
      const r = await plain(t, { m: [["save", "await:both", "end:cancelled"]] });
      const client = await plainClient(r.server.url);
      const { id } = await client.send("m", { returnImmediately: true });
      const both = Promise.all([client.cancel(id), client.cancel(id)]);
      await until("both cancels", () => r.cancels().length === 2);
      r.mark("both");
      await both;
      assert.deepEqual(r.cancels(), [id, id]);
    });

    it("gets one cancel from us however often the user asks, and again if it is lost", async (t) => {
      const r = await plain(t, { a1: [["save", "await-cancel", "end:cancelled"]] });
      const outbox = await r.open();
      await outbox.send(prompts("a1")[0]);
      await reaches(outbox, "a1", "accepted");
      r.server.onNext("cancel", FAULTS.loseRequest);
      await Promise.all([outbox.cancel("a1"), outbox.cancel("a1")]);
      assertHas(await outbox.settled("a1"), { state: "cancelled" });
      assertHas(await outbox.cancel("a1"), { state: "cancelled" });
      assert.equal(r.cancels().length, 1);
    });

    it("takes the cancel of a task that was purged meanwhile for routine", async (t) => {
      const r = await plain(t, { a1: [["save", "hang"]] });
      const outbox = await r.open();
      await outbox.send(prompts("a1")[0]);
      await reaches(outbox, "a1", "accepted");
      r.server.purge((await (await plainClient(r.server.url)).tasks())[0].id);
      await outbox.cancel("a1");
      assertHas(await outbox.settled("a1"), { state: "cancelled", cause: null });
      assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed" });
    });

    for (const status of [401, 413]) {
      it(`is not sent a message again that ran before a gateway's ${status}`, async (t) => {
        const r = await plain(t);
        const client = await plainClient(r.server.url);
        r.server.onNext("send", async (_request, response) => {
          const { messageId, contextId } = r.server.messages()[0];
          await client.send("a1", { messageId, contextId });
          response.status(status).end();
        });
        const first = await r.open();
        await deliver(first, prompts("a1"));
        await first.close();
        assertHas(await sendOne(r), DONE);
        assert.deepEqual(r.effects(), ["a1"]);
      });
    }

    it("takes an unsupported content type for no proof, since it can be an artifact's", async (t) => {
      const r = await plain(t, { turn: ["act", "say"] });
      r.server.store.save = () => Promise.reject(new ContentTypeNotSupportedError());
      assertHas(await sendOne(r), IN_DOUBT);
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("is sent nothing if it requires an extension that we lack", async (t) => {
      const r = await plain(t, {}, { extensions: [{ uri: "urn:other", required: true }] });
      assertHas(await sendOne(r), { state: "rejected", attempts: 0 });
    });

    it("is searched after a gateway's 503, with a pause as long as it asks for", async (t) => {
      const r = await plain(t);
      const client = await plainClient(r.server.url);
      r.server.onNext("send", async (_request, response) => {
        const { messageId, contextId } = r.server.messages()[0];
        await client.send("a1", { messageId, contextId });
        response.status(503).end();
      });
      r.server.onNext("list", FAULTS.status(429, { "retry-after": "1" }));
      assertHas(await sendOne(r), DONE);
      const [first, second] = r.server.calls("list");
      assert.ok(second.at - first.at >= 990);
      assert.deepEqual(r.effects(), ["a1"]);
    });

    it("of version 0.3 is spoken to, and a lost send is held, since it has no ListTasks", async (t) => {
      const r = await plain(t, {}, { version: "0.3" });
      const outbox = await r.open();
      assertHas((await deliver(outbox, prompts("a1"))).a1, DONE);
      r.server.onNext("send", FAULTS.loseAnswer);
      assertHas((await deliver(outbox, prompts("a2"))).a2, IN_DOUBT);
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });
  });
}
