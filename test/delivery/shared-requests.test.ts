// A sub-agent that was never announced may be any open turn's, also one that has failed and waits for its agent.
import assert from "node:assert/strict";
import { it } from "node:test";
import { assertHas, call, deliver, prompts, rig } from "../rig/rig.js";

const SUB_AGENT_ASKS = call("session/request_permission", {
  sessionId: "sub-agent",
  toolCall: { toolCallId: "refund", kind: "execute", title: "refund", rawInput: { command: "refund" } },
  options: ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind })),
});
const later = (...steps) => `later:steps:${JSON.stringify(steps)}`;
const choices = (r) => r.books.lines("replies").map(({ result }) => result.outcome.optionId);

it("does not call a failed turn safe when a request that may be its own was granted", async (t) => {
  const r = rig(t, {
    protocolVersion: 1,
    a1: [["await:b1 began", later(SUB_AGENT_ASKS, "act", "mark:acted"), "error:-32603"]],
    b1: [["save", "mark:b1 began", "await:acted", "say"]],
  });
  const outbox = await r.open({ permissions: "approve-all", assume: ["asks-before-acting"], concurrency: 2 });
  const { a1 } = await deliver(outbox, prompts("a1", "b1"));
  assert.deepEqual([choices(r), r.effects()], [["allow_once"], ["a1"]]);
  assertHas(a1, { state: "in-doubt" });
});

it("applies the rules to a request though another turn that it may belong to has failed", async (t) => {
  const r = rig(t, {
    protocolVersion: 1,
    a1: [["save", "say", "await:b1 began", later("mark:failed"), "error:-32603"]],
    b1: [["save", "mark:b1 began", "await:failed", SUB_AGENT_ASKS, "say"]],
  });
  const outbox = await r.open({ permissions: "approve-all", deny: ["git push*"], concurrency: 2 });
  await outbox.send(prompts("a1")[0]);
  const { b1 } = await deliver(outbox, prompts("b1"));
  assert.deepEqual([b1.state, choices(r)], ["completed", ["allow_once"]]);
});
