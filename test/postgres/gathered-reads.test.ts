import assert from "node:assert/strict";
import { test } from "node:test";
import { GatheredReads } from "../../src/store/postgres/gathered-reads.js";

test("reads share a query, but never one that began before they were asked for", async () => {
  const asked = [];
  let late = null;
  const reads = new GatheredReads(async (ids) => {
    const number = asked.push(ids);
    late ??= reads.read("a");
    return new Map([["a", number]]);
  });
  assert.deepEqual(await Promise.all(["a", "b", "a"].map((id) => reads.read(id))), [1, undefined, 1]);
  assert.equal(await late, 2);
  assert.deepEqual(asked, [["a", "b"], ["a"]]);
});

test("a failed query fails its own reads, and no later one", async () => {
  let queries = 0;
  const reads = new GatheredReads(async () => (queries++ === 0 ? assert.fail("lost") : new Map([["a", 1]])));
  await assert.rejects(reads.read("a"), /lost/);
  assert.equal(await reads.read("a"), 1);
});
