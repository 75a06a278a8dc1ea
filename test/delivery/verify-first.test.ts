import assert from "node:assert/strict";
import { it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

it("checks the history of a session that was found lost, whatever verify has said since", async (t) => {
  const r = rig(t, { capabilities: {}, protocolVersion: 1 });
  const runOnce = async (key, answer) => {
    const outbox = await r.open({ verifyFirst: true, verify: () => answer });
    const { [key]: record } = await deliver(outbox, prompts(key));
    await outbox.close();
    return record;
  };
  await runOnce("a1", "not-done");
  assertHas(await runOnce("a2", "not-done"), { state: "queued", cause: "session-lost" });

  r.script({ protocolVersion: 1, capabilities: { loadSession: true, sessionCapabilities: { resume: {} } } });
  assertHas(await runOnce("a2", "unknown"), { state: "queued" });
  assertHas(await runOnce("a2", "not-done"), { state: "completed" });
  // A resume would not show that the session is empty.
  assert.deepEqual([r.received("session/load").length, r.received("session/resume").length], [1, 0]);
});
