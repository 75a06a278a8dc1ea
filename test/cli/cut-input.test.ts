import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { verifyCommand } from "../../src/cli/user-commands.js";
import { rig, until } from "../rig/rig.js";

describe("a part of the user's text is not taken for the whole", { concurrency: 3 }, () => {
  for (const producer of ["stays", "ends too"]) {
    it(`a run that is stopped stores no half of a row, if its producer ${producer}`, async (t) => {
      const r = rig(t);
      const { child, output, done } = r.start(["run", "-", ...r.target]);
      child.stdin.write("key,prompt\none,Refund order 4711\ntwo,Refund order 47");
      await until("the first result", () => output.stdout.includes("one: completed"));
      child.kill("SIGINT");
      await until("the stop", () => output.stderr.includes("Stopping"));
      if (producer === "ends too") child.stdin.end();
      const { code, stderr } = await done;
      assert.equal((await r.cli("status", "--format", "quiet")).stdout, "one\n");
      assert.match(stderr, /stdin, line 3: .*may be cut short/);
      assert.equal(code, 130);
    });
  }

  it("--verify may answer partial in many lines, or in many bytes", async () => {
    const verify = verifyCommand(`"${process.execPath}" -p 'JSON.parse(fs.readFileSync(0)).answer'`);
    for (const answer of [
      `partial: ${"a step is done\n".repeat(30)}the end`,
      `partial: ${"済".repeat(4000)}`,
    ])
      assert.equal(await verify({ answer }, { signal: new AbortController().signal }), answer);
  });
});
