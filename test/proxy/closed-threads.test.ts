import assert from "node:assert/strict";
import { it } from "node:test";
import { stopReasonOf } from "../rig/raw-client.js";
import { rig, until } from "../rig/rig.js";
import { editor } from "./editor.js";

it("does not resend a prompt into a thread that the editor has closed", async (t) => {
  const r = rig(t, { one: [['refuse:{"retryAfterMs":3000}']] });
  const e = await editor(r);
  const sessionId = await e.newSession();
  const first = e.type(sessionId, "one");
  await until("the backoff", () => e.output.stderr.includes("goes again"));
  await e.request("session/close", { sessionId });
  const ended = await first;
  assert.deepEqual([r.sent(), stopReasonOf(ended)], [["one"], "cancelled"]);
});

it("closes a thread that died with its agent, and starts no agent for that", async (t) => {
  const r = rig(t, { one: [["save", "say", "die"]] });
  const e = await editor(r);
  const sessionId = await e.newSession();
  await e.type(sessionId, "one");
  assert.deepEqual((await e.request("session/close", { sessionId })).result, {});
  assert.equal(r.starts(), 1);
});

for (const next of ["a new thread", "the same thread, loaded again"]) {
  it(`serves ${next} while a closed one's turn has yet to end`, async (t) => {
    const r = rig(t, { one: [["save", "mark:running", "await:over", "end:cancelled"]] });
    const e = await editor(r);
    let sessionId = await e.newSession();
    const first = e.type(sessionId, "one");
    await r.marked("running");
    await e.request("session/close", { sessionId });
    if (next === "a new thread") sessionId = await e.newSession();
    else await e.request("session/load", { sessionId, cwd: "/", mcpServers: [] });
    assert.equal(stopReasonOf(await e.type(sessionId, "two")), "end_turn", e.output.stderr);
    r.mark("over");
    assert.equal(stopReasonOf(await first), "cancelled");
  });
}
