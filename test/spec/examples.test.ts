import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { deliver, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { DEFINITIONS, validate } from "./wire.js";

it("the spec's examples fit our schema and the SDK's, and use every definition", () => {
  const page = readFileSync(new URL("../../spec/examples.md", import.meta.url), "utf8");
  const used = [...page.matchAll(/```acp-v(\d)\n(.*?)\n```/gs)].flatMap(([, version, block]) => {
    const lines = block
      .split("\n")
      .map((line) => ({ fromClient: line[0] === ">", message: JSON.parse(line.slice(1)) }));
    return [...validate(version, lines)];
  });
  assert.deepEqual(new Set(used), DEFINITIONS);
});

it("a message that breaks either schema is caught", () => {
  const prompt = (params) => [{ fromClient: true, message: { id: 1, method: "session/prompt", params } }];
  assert.throws(() => validate(1, prompt({ sessionId: "s" })), /PromptRequest/);
  assert.throws(
    () => validate(1, prompt({ sessionId: "s", prompt: [], _meta: { "acp-retry": { key: "k" } } })),
    /attempt/,
  );
});

for (const protocol of [1, 2]) {
  it(`what our client and our ledger really say fits both too, on v${protocol}`, async (t) => {
    const r = rig(t, { a1: [["refuse"], ["save", "ask", "say"]], a2: [["save", "say", "die"]] });
    const server = await serve(r);
    const links = [];
    const agent = async () => {
      const { readable, writable } = await server.dial();
      const exchange = [];
      links.push(exchange);
      const tap = (fromClient) =>
        new TransformStream({
          transform(message, controller) {
            exchange.push({ fromClient, message });
            controller.enqueue(message);
          },
        });
      const outgoing = tap(true);
      outgoing.readable.pipeTo(writable).catch(() => {});
      return { readable: readable.pipeThrough(tap(false)), writable: outgoing.writable };
    };
    await deliver(
      await r.open({ agent, protocol, permissions: "approve-all", onInterrupted: "continue" }),
      prompts("a1", "a2"),
    );
    const used = new Set(links.flatMap((exchange) => [...validate(protocol, exchange)]));
    for (const name of ["PromptMeta", "StatusResult", "ErrorData", "AcceptedParams"])
      assert.ok(used.has(name), name);
  });
}
