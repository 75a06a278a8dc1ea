import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { it } from "node:test";

it("the exports, their types and the flags are those in api/", () => {
  const options = { cwd: new URL("../..", import.meta.url), encoding: "utf8" };
  const { status, stderr } = spawnSync(process.execPath, ["scripts/api.mjs", "--check"], options);
  assert.equal(status, 0, stderr);
});
