import assert from "node:assert/strict";
import { it } from "node:test";
import { call, deliver, prompts, rig } from "../rig/rig.js";

it("sends no follow-up for a failed turn whose sub-agent may have had a grant since", async (t) => {
  const pay = call("session/request_permission", {
    sessionId: "child",
    toolCall: { toolCallId: "pay", kind: "execute", title: "pay Ann" },
    options: ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind })),
  });
  const later = `later:steps:${JSON.stringify([pay, "mark:asked"])}`;
  const r = rig(t, {
    a1: [
      ["save", "say", "await:b1", later, "error:-32603"],
      ["save", pay, "say"],
    ],
    b1: [["save", "mark:b1", "await:asked", "say"]],
  });
  const outbox = await r.open({ permissions: "approve-all", onInterrupted: "continue", concurrency: 2 });
  await deliver(outbox, prompts("a1", "b1"));
  assert.deepEqual(
    r.books.lines("replies").map(({ result }) => result.outcome.optionId),
    ["allow_once"],
  );
});
