import assert from "node:assert/strict";
import { test } from "node:test";
import { LateReplay } from "../../src/acp/replay-reader.js";

const chunk = (who, text) => ({ sessionUpdate: `${who}_message_chunk`, content: { type: "text", text } });

test("history that comes in the next turn is dropped once, and an equal new answer is kept", () => {
  const late = new LateReplay(["Refunded it."], []);
  late.prompted("Refund 2");
  const updates = [
    chunk("user", "Refund 2"),
    chunk("user", "Refund 1"),
    chunk("agent", "Refunded"),
    chunk("agent", " it."),
    chunk("agent", "Refunded it."),
  ];
  assert.deepEqual(
    updates.map((update) => late.claims(update)),
    [false, true, true, true, false],
  );
});
