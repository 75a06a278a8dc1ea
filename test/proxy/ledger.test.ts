import assert from "node:assert/strict";
import { it } from "node:test";
import { withRetry } from "../../src/index.js";
import { ALLOW, rawClient, stopReasonOf } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { cutAt, serve } from "../rig/serving.js";

for (const protocol of [1, 2]) {
  it(`with a ledger, the caller sees one whole turn wherever the link is cut, on v${protocol}`, async (t) => {
    const r = rig(t, { turn: ["save", "say:one ", "ask", "act", "say:two"] });
    const server = await serve(r);
    const lost = [];
    for (let at = 1; lost.length === at - 1; at++) {
      const counter = { count: 0, at: Number.POSITIVE_INFINITY };
      const { readable, writable } = withRetry(async () => cutAt(await server.dial(), counter), {
        onWarning() {},
      });
      const granting = new TransformStream({
        transform(message, controller) {
          if (message.method === "session/request_permission")
            client.write({ id: message.id, result: ALLOW });
          controller.enqueue(message);
        },
      });
      const client = await rawClient({ readable: readable.pipeThrough(granting), writable }, protocol);
      const session = await client.newSession();
      counter.at = counter.count + at;
      assert.equal(stopReasonOf(await client.prompt(session, `p${at}`, {})), "end_turn", counter.lost);
      assert.equal(client.text(), "one two", counter.lost);
      assert.deepEqual(r.effects().slice(at - 1), [`p${at}`], counter.lost);
      if (counter.lost) lost.push(counter.lost);
      await client.close();
    }
    for (const method of ["session/prompt", "session/update", "session/request_permission", "a response"]) {
      assert.ok(lost.includes(method), method);
    }
  });
}
