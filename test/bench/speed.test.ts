import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { it } from "node:test";

it("the speed benchmark runs, at a size that measures nothing", () => {
  const args = "bench/speed/run.mjs one proxy recovery --rounds 1 --scale 0.002".split(" ");
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: new URL("../..", import.meta.url),
    encoding: "utf8",
  });
  assert.equal(status, 0, stderr);
  assert.equal(stdout.match(/ s \| \d+\.\d\d \|/g).length, 5);
});
