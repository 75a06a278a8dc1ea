import assert from "node:assert/strict";
import { it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

it("does not send into a session that was found empty, whatever verify has said since", async (t) => {
  const r = rig(t, { replay: "nothing", protocolVersion: 1 });
  const runOnce = async (key, answer) => {
    const outbox = await r.open({ verifyFirst: true, verify: () => answer });
    const { [key]: record } = await deliver(outbox, prompts(key));
    await outbox.close();
    return record;
  };
  await runOnce("a1", "not-done");
  assertHas(await runOnce("a2", "not-done"), { state: "queued", cause: "session-lost" });

  const capabilities = { loadSession: true, sessionCapabilities: { resume: {} } };
  r.script({ replay: "nothing", protocolVersion: 1, capabilities });
  assertHas(await runOnce("a2", "not-done"), { state: "queued", cause: "session-lost" });
  assertHas(await runOnce("a2", "unknown"), { state: "queued" });
  assertHas(await runOnce("a2", "not-done"), { state: "queued", cause: "session-lost" });
  assert.deepEqual(r.effects(), ["a1"]);
});
