import assert from "node:assert/strict";
import { test } from "node:test";
import { Membership } from "../../src/process/membership.js";
import type { ProcessRow } from "../../src/process/process-row.js";

function row(pid: number, parent: number, start: number, session: number | null = null): ProcessRow {
  const hasInEnvironment = (): boolean => false;
  return { pid, parent, session, start: String(start), startedBy: start, zombie: false, hasInEnvironment };
}

function pids(rows: readonly ProcessRow[]): number[] {
  return rows.map(({ pid }) => pid);
}

test("takes no older process for a child just because its dead parent had a member's pid", () => {
  const membership = new Membership([{ pid: 10, start: "500" }], () => false);
  const census = membership.takeCensus([row(10, 1, 500), row(11, 10, 600), row(12, 10, 400)], new Set(), 0);
  assert.deepEqual([pids(census.members), pids(census.doubtful)], [[10, 11], []]);
});

test("doubts the child of a dead member where there are no sessions", () => {
  const membership = new Membership([{ pid: 10, start: "500" }], () => false);
  const census = membership.takeCensus([row(11, 10, 600), row(12, 10, 400)], new Set(), 0);
  assert.deepEqual([pids(census.members), pids(census.doubtful)], [[], [11]]);
});

test("trusts a dead leader's session only if it was seen a moment ago", () => {
  for (const [later, expected] of [
    [100, [[11], []]],
    [60_000, [[], [11]]],
  ] as const) {
    const membership = new Membership([{ pid: 10, start: "500" }], () => false);
    membership.takeCensus([row(10, 1, 500, 10)], new Set(), 0);
    const census = membership.takeCensus([row(11, 1, 600, 10)], new Set(), later);
    assert.deepEqual([pids(census.members), pids(census.doubtful)], expected);
  }
});

test("never counts us or an ancestor as a member, even with the mark", () => {
  const membership = new Membership([], ({ pid }) => pid === 10);
  const census = membership.takeCensus([row(10, 1, 500, 10), row(11, 10, 600, 10)], new Set([10]), 0);
  assert.deepEqual([pids(census.members), pids(census.doubtful)], [[], [10]]);
});
