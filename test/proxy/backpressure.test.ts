import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { withRetry } from "../../src/api/with-retry.js";
import { rawClient, stopReasonOf } from "../rig/raw-client.js";
import { until } from "../rig/rig.js";
import { editor, statefulRig } from "./editor.js";

/** Of 100 kB each. */
const MESSAGES = 200;
const numbers = Array.from({ length: MESSAGES }, (_, at) => at);
const thoughts = (client) =>
  client.updates().flatMap((u) => (u.sessionUpdate === "agent_thought_chunk" ? Number(u.content.text) : []));

/** Gives the count once it has stopped growing. A busy machine can only make it smaller. */
async function settled(count, quietMs = 500) {
  await until("the first message", () => count() > 0);
  for (let last = 0; last !== count(); await delay(quietMs)) last = count();
  return count();
}

/** The same stream, with a reader that can be held up. */
function gated({ readable, writable }) {
  const gate = { opened: undefined, open: () => {} };
  const transform = async (message, controller) => {
    await gate.opened;
    controller.enqueue(message);
  };
  return {
    writable,
    readable: readable.pipeThrough(new TransformStream({ transform })),
    shut() {
      gate.opened = new Promise((resolve) => Object.assign(gate, { open: resolve }));
    },
    open: () => gate.open(),
  };
}

describe("backpressure", () => {
  it("holds up the agent while the editor does not read, and does not take that for silence", async (t) => {
    const r = statefulRig(t);
    const e = await editor(r, 1, "--idle-timeout", "2");
    const sessionId = await e.newSession();
    e.stopReading();
    const ended = e.type(sessionId, `flood ${MESSAGES}`);
    assert.ok((await settled(() => r.books.lines("written").length, 2_500)) < 30);
    e.startReading();
    assert.equal(stopReasonOf(await ended), "end_turn");
    assert.deepEqual(thoughts(e), numbers);
  });

  it("does the same for the reader of withRetry", async (t) => {
    const r = statefulRig(t);
    const stream = gated(withRetry(r.agent));
    const client = await rawClient(stream);
    const sessionId = await client.newSession();
    stream.shut();
    const ended = client.prompt(sessionId, `flood ${MESSAGES}`, {});
    assert.ok((await settled(() => r.books.lines("written").length)) < 80);
    stream.open();
    assert.equal(stopReasonOf(await ended), "end_turn");
    assert.deepEqual(thoughts(client), numbers);
    await client.close();
  });

  it("holds up the editor while the agent does not read", async (t) => {
    const r = statefulRig(t);
    const e = await editor(r);
    const ended = e.type(await e.newSession(), "deaf");
    await r.marked("deaf");
    let taken = 0;
    const writing = (async () => {
      for (const at of numbers) {
        const note = { jsonrpc: "2.0", method: "_test/note", params: { at, text: "x".repeat(100_000) } };
        await new Promise((resolve) => e.child.stdin.write(`${JSON.stringify(note)}\n`, resolve));
        taken++;
      }
    })();
    assert.ok((await settled(() => taken)) < 110);
    r.mark("listen");
    await Promise.all([writing, ended]);
    await until("every note", () => r.books.lines("notes").length === MESSAGES);
    assert.deepEqual(r.books.lines("notes"), numbers);
  });
});
