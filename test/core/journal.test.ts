import assert from "node:assert/strict";
import { test } from "node:test";
import { isRead, mayHaveActed, toolCallsIn } from "../../src/core/journal.js";

const attempt = (number) => ({ type: "attempt", number, sessionId: "s1" });
const line = (status, fields = {}) => ({
  type: "action",
  id: "t1",
  kind: "execute",
  title: "git push",
  status,
  ...fields,
});
const toolCalls = (...events) => toolCallsIn(events.map((event, at) => ({ ...event, at })));
const deedAfter = (...statuses) => toolCalls(attempt(1), ...statuses.map((status) => line(status)))[0];

test("the lines about one action make one deed, with its first sight, its grant and its last word", () => {
  const found = toolCalls(
    attempt(1),
    line("pending", { title: "shell" }),
    { type: "evidence", reason: "activity-seen" },
    line("granted"),
    line("completed"),
  );
  assert.deepEqual(found, [
    {
      attempt: 1,
      id: "t1",
      signature: null,
      kind: "execute",
      title: "git push",
      seenAt: 1,
      grantedAt: 3,
      status: "completed",
    },
  ]);
});

test("an id that comes again in a later attempt is another deed", () => {
  const found = toolCalls(
    attempt(1),
    line("granted"),
    line("pending", { id: "t2" }),
    attempt(2),
    line("denied"),
  );
  assert.deepEqual(
    found.map((call) => [call.attempt, call.status]),
    [
      [1, "granted"],
      [1, "pending"],
      [2, "denied"],
    ],
  );
});

test("a call that fails after we refused it is told as refused, and did not act", () => {
  for (const refusal of ["denied", "withdrawn"]) {
    const call = deedAfter("pending", refusal, "failed");
    assert.deepEqual([call.status, mayHaveActed(call)], [refusal, false]);
  }
});

test("a call that the agent runs in spite of a denial may have acted", () => {
  assert.ok(mayHaveActed(deedAfter("denied", "completed")));
  assert.ok(mayHaveActed(deedAfter("denied", "in_progress", "failed")));
});

test("a call that was granted, failed or only announced may have acted", () => {
  for (const statuses of [["granted", "withdrawn"], ["granted", "denied"], ["failed"], ["pending"]]) {
    assert.ok(mayHaveActed(deedAfter(...statuses)), statuses.join());
  }
});

test("looking does not act, but a sub-agent, a fetch or an unknown kind may", () => {
  const kinds = ["read", "search", "think", "fetch", "teleport"];
  const acting = kinds.filter((kind) => mayHaveActed(toolCalls(line("granted", { kind }))[0]));
  assert.deepEqual(acting, ["think", "fetch", "teleport"]);
  assert.ok(!isRead("fetch"));
});
