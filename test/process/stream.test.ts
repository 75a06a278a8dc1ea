import assert from "node:assert/strict";
import { test } from "node:test";
import type { Stream } from "@agentclientprotocol/sdk";
import { streamLink } from "../../src/rpc/stream.js";
import { frame, IDLE, Recorder } from "./recorder.js";

function streamOf(source: object, sink: object): Stream {
  return { readable: new ReadableStream(source), writable: new WritableStream(sink) };
}

function arriving(values: unknown[], then: "close" | "stay"): object {
  return {
    start(controller: ReadableStreamDefaultController): void {
      for (const value of values) controller.enqueue(value);
      if (then === "close") controller.close();
    },
  };
}

function fail(): never {
  throw new Error("reset by peer");
}

test("carries messages, and leaves the fate unseen after a clean stop", async () => {
  const heard = new Recorder();
  const link = streamLink(new TransformStream(), heard);
  assert.equal(link.send(frame("ping")), true);
  await heard.heard("ping");
  assert.equal(await link.stop(IDLE), "unknown");
  assert.deepEqual(heard.order, ["ping", "down"]);
  assert.deepEqual([link.open, link.inputClosed, link.send(frame("late"))], [false, true, false]);
});

test("delivers what had arrived, batches too, before it reports the end", async () => {
  const heard = new Recorder();
  const link = streamLink(streamOf(arriving([frame("a"), 7, [frame("b"), frame("c")]], "close"), {}), heard);
  assert.equal((await heard.ended()).cause, "link-closed");
  assert.deepEqual([heard.order, heard.noises], [["a", "b", "c", "down"], ["7"]]);
  assert.equal(link.send(frame("late")), false);
});

test("names the error of a readable side that fails", async () => {
  const heard = new Recorder();
  streamLink(streamOf({ pull: fail }, {}), heard);
  assert.match((await heard.ended()).detail, /reset by peer/);
});

test("counts a write that fails as sent, and goes down once, after queued messages", async () => {
  const heard = new Recorder();
  const queued = Array.from({ length: 50 }, () => frame("a"));
  const link = streamLink(streamOf(arriving(queued, "stay"), { write: fail }), heard);
  assert.deepEqual([link.send(frame("prompt")), heard.ends.length], [true, 0]);
  assert.equal((await heard.ended()).cause, "link-closed");
  assert.equal(link.send(frame("next")), false);
  await link.stop(IDLE);
  assert.deepEqual(heard.order.slice(49), ["a", "down"]);
});

test("stops even when neither side ever answers", async () => {
  const never = (): Promise<void> => new Promise(() => {});
  const heard = new Recorder();
  const link = streamLink(streamOf({ cancel: never }, { write: never, close: never, abort: never }), heard);
  link.send(frame("stuck"));
  assert.equal(await link.stop(IDLE), "unknown");
  assert.deepEqual(heard.order, ["down"]);
});

test("reports a stream that is already in use as a failed start", async () => {
  const stream = streamOf({}, {});
  stream.readable.getReader();
  const heard = new Recorder();
  assert.equal(streamLink(stream, heard).send(frame("a")), false);
  assert.equal((await heard.ended()).cause, "start-failed");
});
