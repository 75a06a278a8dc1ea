// `withLedger` between a client and an agent that the test plays by hand.
import assert from "node:assert/strict";
import { mkdirSync, rmdirSync } from "node:fs";
import { test } from "node:test";
import { withLedger } from "../../src/ledger/with-ledger.js";
import { meta } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";

const STATUS = { id: 1, method: "_acp-retry/status", params: { sessionId: "s", key: "other", attempt: 1 } };

function connect(t, db) {
  const [up, down] = [new TransformStream(), new TransformStream()];
  const agent = withLedger({ readable: up.readable, writable: down.writable }, { db, onWarning() {} });
  const [writer, reader] = [up.writable.getWriter(), down.readable.getReader()];
  t.after(() => Promise.allSettled([writer.close(), reader.cancel()]));
  return {
    agent,
    write: (message) => writer.write({ jsonrpc: "2.0", ...message }),
    read: async () => (await reader.read()).value,
  };
}

async function statusOver(client, more = {}) {
  await client.write({ ...STATUS, params: { ...STATUS.params, ...more } });
  return client.read();
}

test("a ledger that could not be opened is tried again, though a refused client is still there", async (t) => {
  const db = rig(t).books.path("ledger.db");
  mkdirSync(db);
  assert.match((await statusOver(connect(t, db))).error.message, /cannot be used/);
  rmdirSync(db);
  assertHas((await statusOver(connect(t, db))).result, { state: "absent" });
});

test("a prompt that comes just after the agent has closed is not taken", async (t) => {
  const db = rig(t).books.path("ledger.db");
  const [slow, other] = [connect(t, db), connect(t, db)];
  const output = slow.agent.writable.getWriter();
  // The connection stays open until the client has read this.
  await output.write({ jsonrpc: "2.0", method: "_goodbye" });
  const closed = output.close();
  await statusOver(other);
  const params = { sessionId: "s", prompt: [], ...meta({ key: "k", attempt: 1 }) };
  await slow.write({ id: 1, method: "session/prompt", params });
  await statusOver(other);
  await slow.read();
  await closed;
  assertHas((await statusOver(other, { key: "k" })).result, { state: "absent" });
});

test("a cancel on another connection does not overtake the prompt whose commit it shares", async (t) => {
  const db = rig(t).books.path("ledger.db");
  const [first, second] = [connect(t, db), connect(t, db)];
  await Promise.all([statusOver(first), statusOver(second)]);
  const keyed = (fields) => ({ sessionId: "s", ...meta({ key: "k", ...fields }) });
  void first.write({ id: 2, method: "session/prompt", params: { ...keyed({ attempt: 1 }), prompt: [] } });
  void second.write({ method: "session/cancel", params: keyed() });
  const input = first.agent.readable.getReader();
  // The ledger's own timers do not keep a process alive.
  const alive = setInterval(() => {}, 1_000);
  t.after(() => clearInterval(alive));
  const methods = [(await input.read()).value.method, (await input.read()).value.method];
  void input.cancel();
  assert.deepEqual(methods, ["session/prompt", "session/cancel"]);
});
