import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { openWork } from "../../src/core/turn-end.js";
import { TurnWork } from "../../src/ledger/turn-work.js";

test("an action after the turn's end is waited for, unless the client refuses it", () => {
  const openAfter = (run) => {
    const work = new TurnWork({
      clock: systemClock,
      backgroundMs: 60_000,
      commands: async () => [],
      onQuiet() {},
    });
    work.start([]);
    work.ended();
    work.acted(1, { sessionId: "s", toolCallId: "t", kind: "execute", title: "./ship", input: {} });
    work.answered(1, { result: { run } });
    work.close();
    return openWork(work.state);
  };
  assert.deepEqual([openAfter(true), openAfter(false)], [["./ship"], []]);
});
