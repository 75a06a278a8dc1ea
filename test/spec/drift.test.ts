import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { it } from "node:test";

it("the generated parts of the spec match the source", () => {
  const { status, stderr } = spawnSync(process.execPath, ["--import", "tsx", "scripts/spec.ts", "--check"]);
  assert.equal(status, 0, String(stderr));
});
