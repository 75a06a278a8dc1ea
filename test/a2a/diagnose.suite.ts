// A client breaks each link in turn against the real SDK. Its log and the server's tasks are then diagnosed.
import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { describe, it } from "node:test";
import { Task } from "@a2a-js/sdk";
import { diagnose } from "../../src/a2a/diagnosis/links.js";
import { readTasks } from "../../src/a2a/diagnosis/live.js";
import { readLog } from "../../src/a2a/diagnosis/log.js";
import { Endpoint } from "../../src/a2a/endpoint.js";
import { assertHas, deliver, prompts, until } from "../rig/rig.js";
import { plainClient, stage } from "./stage.js";

const SCRIPT = { asks: [["question:Which order?"]], hangs: [["save", "hang"]] };
const NEVER = Number.POSITIVE_INFINITY;

async function ofLog(lines, contexts = []) {
  const text = lines.map((line) => (typeof line === "string" ? line : JSON.stringify(line))).join("\n");
  const { steps, skipped } = await readLog(Readable.from(text), contexts);
  return { ...diagnose(steps, NEVER), skipped };
}

async function conversation(t) {
  const r = await stage(t, SCRIPT);
  const client = await plainClient(r.server.url);
  const lines = [];
  return {
    r,
    async send(text, fields = {}) {
      const result = await client.send(text, { contextId: "c", ...fields }).catch((error) => error);
      lines.push({ jsonrpc: "2.0", params: r.server.calls("send").at(-1).params });
      if (!(result instanceof Error)) lines.push({ jsonrpc: "2.0", result: { task: Task.toJSON(result) } });
      const ended = Date.now();
      await until("a later timestamp", () => Date.now() > ended);
      return result;
    },
    log: (contexts = []) => ofLog(lines, contexts),
    live: async (contexts = ["c"], activeSince = 0) =>
      diagnose(await readTasks(new Endpoint(r.server.url, { headers: {} }), contexts), activeSince),
  };
}

function assertBroken(diagnosis, names, finding) {
  const broken = diagnosis.links.filter(({ findings }) => findings.length > 0);
  assert.deepEqual(
    broken.map(({ name }) => name),
    names,
  );
  assert.equal(diagnosis.firstBroken, names[0] ?? null);
  if (finding) assert.match(broken[0].findings[0], finding);
}

describe("diagnose", { concurrency: 4 }, () => {
  it("finds nothing broken in a conversation of our own client's", async (t) => {
    const { r, live } = await conversation(t);
    r.script({ a1: [["question:Which?"]], a3: [["save", "error:1"]] });
    const { a1 } = await deliver(await r.open({ onInterrupted: "continue" }), prompts("a1", "a2", "a3"));
    const diagnosis = await live([a1.sessionId]);
    assertBroken(diagnosis, []);
    assertHas(diagnosis, { messages: 4, tasks: 3 });
  });

  it("names a new contextId for each message", async (t) => {
    const { send, log, live } = await conversation(t);
    const first = await send("one", { contextId: undefined });
    const second = await send("two", { contextId: undefined, referenceTaskIds: [first.id] });
    assertBroken(await log(), ["context"], /two has no contextId/);
    assertBroken(
      await live([second.contextId]),
      ["context"],
      new RegExp(`two .* before it in ${first.contextId}`),
    );
    assertBroken(await log([first.contextId]), []);
  });

  it("names a taskId that was left out", async (t) => {
    const { send, log, live } = await conversation(t);
    const { id } = await send("asks");
    await send("answer");
    for (const diagnosis of [await log(), await live()]) assertBroken(diagnosis, ["task-id"], new RegExp(id));
  });

  it("names referenceTaskIds that were left out", async (t) => {
    const { send, log, live } = await conversation(t);
    const { id } = await send("draw");
    await send("make it red");
    for (const diagnosis of [await log(), await live()])
      assertBroken(diagnosis, ["references"], new RegExp(id));
  });

  it("names a terminal task that was continued, of which the server keeps no trace", async (t) => {
    const { send, log, live } = await conversation(t);
    const { id } = await send("one");
    assert.equal((await send("two", { taskId: id })).name, "UnsupportedOperationError");
    assertBroken(await log(), ["task-end"], /two went to the task .*, which was completed/);
    assertBroken(await live(), []);
  });

  it("names a task whose end was never heard, but not one that has just moved", async (t) => {
    const { send, log, live } = await conversation(t);
    await send("hangs", { returnImmediately: true });
    for (const diagnosis of [await log(), await live(["c"], NEVER)])
      assertBroken(diagnosis, ["task-end"], /last seen working/);
    assertBroken(await live(), []);
  });

  it("lists the tasks that one messageId began, also behind an earlier broken link", async (t) => {
    const { send, log, live } = await conversation(t);
    const tasks = [await send("refund"), await send("refund")].map(({ id }) => ({ id, state: "completed" }));
    for (const diagnosis of [await log(), await live()]) assertBroken(diagnosis, ["message-id"]);
    await send("again");
    for (const diagnosis of [await log(), await live()]) {
      assertBroken(diagnosis, ["references", "message-id"]);
      assert.deepEqual(diagnosis.duplicates, [{ messageId: "refund", tasks }]);
    }
  });

  it("reads version 0.3, event streams and prefixes, and counts what it cannot read", async () => {
    const diagnosis = await ofLog([
      '12:00:01 out {"params": {"message": {"kind": "message", "role": "user", "messageId": "m1"}}}',
      'data: {"result": {"kind": "status-update", "taskId": "t1", "contextId": "c", "status": {"state": "input-required"}}}',
      "connection reset",
      '{"message": "a line of some other logger"}',
      "",
      { role: "user", messageId: "m2", contextId: "c" },
    ]);
    assertBroken(diagnosis, ["task-id"], /m2 .* t1/);
    assertHas(diagnosis, { messages: 2, tasks: 1, skipped: 2 });
  });
});
