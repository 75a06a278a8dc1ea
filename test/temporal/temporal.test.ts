import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { dispatch, openActivities, workflowIdOf } from "../../src/api/temporal.js";
import { assertHas, prompts, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { skipUnless } from "../servers/skip.mjs";
import { NO_TEMPORAL, startTemporal, temporalBin } from "../servers/temporal.mjs";
import { kill, stage } from "./stage.js";

const logger = new DefaultLogger("ERROR");
const PAUSES = ["save", "mark:busy", "await:go", "ask", "act", "say"];
const LEAVES_COMMAND = ["save", "tool:in_progress", "command:exec sleep 600", "tool:completed", "say"];
const STOPS_EARLY = ["save", "act", "end:max_tokens"];

test("refuses options with which a turn would end with its worker", async () => {
  const good = { db: "outbox.db", connect: "unix:agent.sock" };
  for (const [bad, message] of [
    [{ connect: undefined }, /options\.connect: .*behind "acp-retry serve"/],
    [{ agent: { command: "x" } }, /options\.agent/],
    [{ dispatch: { taskQueue: "q" } }, /options\.dispatch\.client/],
    [{ db: ":memory:" }, /options\.db/],
    [{ permission: "deny-all" }, /did you mean permissions/],
  ])
    await assert.rejects(openActivities({ ...good, ...bad }), { code: "bad-input", message });
  await assert.rejects(dispatch(null, { key: "a1" }, { taskQueue: "q" }), /records\.0\.conversation/);
});

describe("on Temporal", {
  skip: skipUnless(temporalBin, NO_TEMPORAL),
  concurrency: 4,
  timeout: 180_000,
}, () => {
  let [server, connection, client, workflowBundle] = [];
  before(async () => {
    Runtime.install({ logger, shutdownSignals: [] });
    const workflowsPath = fileURLToPath(new URL("workflows.mjs", import.meta.url));
    [server, workflowBundle] = await Promise.all([
      startTemporal(),
      bundleWorkflowCode({ workflowsPath, logger }),
    ]);
    connection = await Connection.connect({ address: server.address });
    client = new Client({ connection });
  });
  after(async () => {
    await connection?.close();
    await server?.stop();
  });

  async function cluster(t, script) {
    const s = await stage(t, script);
    const taskQueue = randomUUID();
    const addWorker = async (queue = taskQueue, options = {}, maxHeartbeatThrottleInterval = 200) => {
      const activities = await s.activities(options);
      // The SDK allows one worker for a queue on each connection.
      const native = await NativeConnection.connect({ address: server.address });
      s.closers.push(() => native.close());
      const worker = await Worker.create({
        ...{ connection: native, taskQueue: queue, workflowBundle, activities },
        maxHeartbeatThrottleInterval,
      });
      const running = worker.run();
      const stop = () => {
        if (worker.getState() === "RUNNING") worker.shutdown();
        return running;
      };
      s.closers.push(stop);
      return { stop };
    };
    return {
      ...s,
      addWorker,
      taskQueue,
      worker: await addWorker(),
      async send(entries) {
        const records = await s.store(entries);
        await dispatch(client, records, { taskQueue });
        return client.workflow.getHandle(workflowIdOf(records[0], { taskQueue }));
      },
      own: (key, options, queue = taskQueue) =>
        client.workflow.start("ownWorkflow", {
          taskQueue: queue,
          workflowId: randomUUID(),
          args: [key, options],
        }),
    };
  }

  const eventsOf = async (handle, kind) =>
    (await handle.fetchHistory()).events.flatMap((event) => event[`${kind}EventAttributes`] ?? []);
  const waiting = (handle) =>
    until("the wait", async () => (await eventsOf(handle, "timerStarted")).length > 0);
  const pending = async (handle) => (await handle.describe()).raw.pendingActivities[0];

  test("keeps order over two workers, continues as new, and keeps all text out of the history", async (t) => {
    const c = await cluster(t);
    await c.addWorker();
    const conversation = "n".repeat(1_024);
    const entries = Array.from({ length: 45 }, (_, n) => ({
      key: `k${n}`,
      conversation,
      prompt: `secret ${n}`,
    }));
    const handle = await c.send(entries);
    await handle.result();
    assert.deepEqual(
      c.effects(),
      entries.map(({ prompt }) => prompt),
    );
    assert.equal(c.received("session/new").length, 1);
    assert.equal((await c.outbox.get("k44")).text, "did secret 44");
    const [{ continuedExecutionRunId }] = await eventsOf(handle, "workflowExecutionStarted");
    assert.ok(continuedExecutionRunId);
    const history = await client.workflow
      .getHandle(handle.workflowId, continuedExecutionRunId)
      .fetchHistory();
    const bytes = Buffer.from(history.constructor.encode(history).finish());
    assert.ok(bytes.includes('"key":"k7"') && !bytes.includes("secret"));
    // A later prompt starts it again.
    await (await c.send([{ key: "late", conversation, prompt: "late" }])).result();
    assert.equal(c.effects().at(-1), "late");
  });

  test("waits on a held prompt until a signal resolves it, and takes a repeated order once", async (t) => {
    const c = await cluster(t, { a1: [STOPS_EARLY, STOPS_EARLY] });
    const handle = await c.send(prompts("a1", "a2"));
    await waiting(handle);
    await (await c.send(prompts("solo"))).result();
    const resend = { key: "a1", resolution: "resend", attempts: 1 };
    await handle.signal("resolve", resend);
    await until("the second hold", () => c.effects().length === 3);
    await c.reaches("a1", "interrupted");
    await handle.signal("resolve", resend);
    await handle.signal("resolve", { key: "a1", resolution: "resend" });
    await until("the refusal", async () => (await eventsOf(handle, "activityTaskFailed")).length > 0);
    assert.match((await eventsOf(handle, "activityTaskFailed"))[0].failure.message, /order\.attempts/);
    await handle.signal("resolve", { key: "a1", resolution: "done" });
    await handle.result();
    assert.deepEqual(c.effects(), ["a1", "solo", "a1", "a2"]);
  });

  test("goes on when the command resolves the held prompt", async (t) => {
    const c = await cluster(t, { a1: [STOPS_EARLY] });
    const handle = await c.send(prompts("a1", "a2"));
    await waiting(handle);
    assertHas(await (await c.own("a2")).result(), { state: "queued", blockedBy: "a1" });
    assert.equal((await c.cli("resolve", "a1", "--drop")).code, 0);
    await handle.result();
    assert.deepEqual(c.effects(), ["a1", "a2"]);
  });

  test("delivers only what is asked for, and lets another worker go on while the first lives", async (t) => {
    const c = await cluster(t);
    await c.store(prompts("b1", "a1", "a2", "a3", "a4"));
    const outcome = await (await c.own("a2")).result();
    assertHas(outcome, { key: "a2", state: "completed", attempts: 1, text: undefined });
    const other = randomUUID();
    await c.addWorker(other);
    await (await c.own("a3", {}, other)).result();
    await (await c.own("a2", {}, other)).result();
    assert.deepEqual(c.effects(), ["a1", "a2", "a3"]);
    await assert.rejects((await c.own("typo")).result(), ({ cause }) => cause.cause.type === "unknown-key");
  });

  test("acts once though the activity times out again and again, and its worker shuts down", async (t) => {
    const c = await cluster(t, { a1: [PAUSES] });
    await c.store(prompts("a1"));
    const handle = await c.own("a1", {
      startToCloseTimeout: 500,
      retry: { initialInterval: 10, backoffCoefficient: 1 },
    });
    await c.marked("busy");
    await c.addWorker();
    await until("three tries", async () => (await pending(handle))?.attempt > 2);
    await c.worker.stop();
    c.mark("go");
    assertHas(await handle.result(), { state: "completed", attempts: 1 });
    assert.deepEqual([c.sent(), c.effects()], [["a1"], ["a1"]]);
  });

  test("heartbeats through a long turn, and does not take a shutdown for a cancel", async (t) => {
    const c = await cluster(t, { a1: [PAUSES] });
    const handle = await c.send(prompts("a1"));
    await c.marked("busy");
    await until("a heartbeat", async () => (await pending(handle))?.lastHeartbeatTime);
    await c.worker.stop();
    await c.addWorker();
    c.mark("go");
    await handle.result();
    assertHas(await c.outbox.get("a1"), { state: "completed", attempts: 1 });
  });

  test("cancels the running prompt with its workflow, and leaves the rest queued", async (t) => {
    const c = await cluster(t, { a1: [["save", "mark:busy", "await-cancel", "end:cancelled"]] });
    const handle = await c.send(prompts("a1", "a2"));
    await c.marked("busy");
    await handle.cancel();
    await assert.rejects(handle.result(), ({ cause }) => cause.name === "CancelledFailure");
    await c.reaches("a1", "cancelled");
    assert.deepEqual(c.sent(), ["a1"]);
    assert.equal((await c.outbox.get("a2")).state, "queued");
    assert.equal((await eventsOf(handle, "activityTaskScheduled")).length, 1);
  });

  test("leaves the next prompt queued when the running one ends before its activity hears of the cancel", async (t) => {
    const c = await cluster(t, { a1: [PAUSES] });
    const taskQueue = randomUUID();
    await c.addWorker(taskQueue, {}, "1 minute");
    const records = await c.store(prompts("a1", "a2"));
    await dispatch(client, records, { taskQueue });
    const handle = client.workflow.getHandle(workflowIdOf(records[0], { taskQueue }));
    await c.marked("busy");
    // A cancel arrives in the answer to a heartbeat, and the next one is a long way off.
    await until("a heartbeat", async () => (await pending(handle))?.lastHeartbeatTime);
    await handle.cancel();
    await until("the cancel", async () => (await eventsOf(handle, "activityTaskCancelRequested")).length > 0);
    c.mark("go");
    await assert.rejects(handle.result(), ({ cause }) => cause.name === "CancelledFailure");
    assert.equal((await c.outbox.get("a1")).state, "completed");
    assert.equal((await c.outbox.get("a2")).state, "queued");
  });

  test("passes on a cancel of deliverPrompt when its prompt is blocked before the activity hears of it", async (t) => {
    const c = await cluster(t, { a1: [[...PAUSES, "end:max_tokens"]] });
    const taskQueue = randomUUID();
    await c.addWorker(taskQueue, {}, "1 minute");
    await c.store(prompts("a1", "a2"));
    const start = { taskQueue, workflowId: randomUUID(), args: ["a2"] };
    const handle = await client.workflow.start("deliverPrompt", start);
    await c.marked("busy");
    await until("a heartbeat", async () => (await pending(handle))?.lastHeartbeatTime);
    await handle.cancel();
    await until("the cancel", async () => (await eventsOf(handle, "activityTaskCancelRequested")).length > 0);
    c.mark("go");
    const ending = await handle.result().catch(({ cause }) => cause);
    assert.deepEqual([(await c.outbox.get("a2")).state, ending.name], ["cancelled", "CancelledFailure"]);
  });

  test("keeps a prompt's other fields and the agent's commands out of the history", async (t) => {
    const c = await cluster(t, { a1: [LEAVES_COMMAND] });
    const taskQueue = randomUUID();
    await c.addWorker(taskQueue, { backgroundTimeout: 0.5 });
    await c.store([{ key: "a1", prompt: "a1", meta: { card: "secret" } }]);
    const handle = await c.own("a1", {}, taskQueue);
    await handle.result();
    const { meta, stopped } = await c.outbox.get("a1");
    const history = await handle.fetchHistory();
    const bytes = Buffer.from(history.constructor.encode(history).finish());
    const told = [meta.card, JSON.stringify(stopped[0])].filter((word) => bytes.includes(word));
    assert.deepEqual(told, []);
  });

  for (const [workflow, arg] of [
    ["conversationWorkflow", { conversation: "a" }],
    ["deliverPrompt", "a1"],
  ]) {
    test(`passes on a cancel of ${workflow} that comes while no activity runs`, async (t) => {
      const c = await cluster(t);
      await c.relay.cut();
      await c.store(prompts("a1", "a2"));
      const start = { taskQueue: c.taskQueue, workflowId: randomUUID(), args: [arg] };
      const handle = await client.workflow.start(workflow, start);
      await until("a failed try", async () => (await pending(handle))?.lastFailure);
      // With no worker, the backoff lasts until the cancel has come.
      await c.worker.stop();
      await handle.cancel();
      await c.addWorker();
      await assert.rejects(handle.result(), ({ cause }) => cause.name === "CancelledFailure");
      assert.equal((await c.outbox.get("a1")).state, "cancelled");
      await c.relay.mend();
      await (await c.send(prompts("a1", "a2"))).result();
      assert.deepEqual(c.sent(), ["a2"]);
    });
  }

  test("starts the workflows of prompts that were stored and never dispatched, and signals no other", async (t) => {
    const c = await cluster(t, { b1: [PAUSES] });
    const running = await c.send(prompts("b1"));
    await c.marked("busy");
    await c.store(prompts("a1", "a2", "solo"));
    const native = await NativeConnection.connect({ address: server.address });
    c.closers.push(() => native.close());
    await c.addWorker(c.taskQueue, {
      dispatch: { client: new Client({ connection: native }), taskQueue: c.taskQueue },
    });
    await Promise.all(["a2", "solo"].map((key) => c.reaches(key, "completed")));
    c.mark("go");
    await running.result();
    assert.deepEqual(c.effects().toSorted(), ["a1", "a2", "b1", "solo"]);
    assert.equal((await eventsOf(running, "workflowExecutionSignaled")).length, 1);
    assert.deepEqual(c.warnings, []);
  });

  test("settles by a retry a prompt that is held because its ledger was out of reach", async (t) => {
    const c = await cluster(t, { a1: [PAUSES] });
    const handle = await c.send(prompts("a1", "a2"));
    await c.marked("busy");
    await c.relay.cut();
    await until("a failed try", async () => (await pending(handle))?.lastFailure);
    assert.match((await pending(handle)).lastFailure.message, /^a1 is (interrupted|in-doubt)/);
    c.mark("go");
    await c.relay.mend();
    await handle.result();
    assert.deepEqual(
      [c.sent(), c.effects()],
      [
        ["a1", "a2"],
        ["a1", "a2"],
      ],
    );
  });

  test("leaves to a person a turn whose host came back with another ledger", async (t) => {
    const c = await cluster(t, { a1: [PAUSES] });
    await c.store(prompts("a1"));
    const handle = await c.own("a1");
    await c.marked("busy");
    await kill(c.host);
    await serve(c.rig, { flags: ["--db", "other.db"] });
    assert.match((await handle.result()).state, /interrupted|in-doubt/);
    assert.deepEqual(c.sent(), ["a1"]);
  });
});
