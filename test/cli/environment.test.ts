import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, CLI, prompts, rig } from "../rig/rig.js";

describe("the command's surroundings", { concurrency: 3 }, () => {
  it("a reader that goes away ends no turn, and gives exit 1", async (t) => {
    const r = rig(t);
    const { child, done } = r.startRun(prompts("a1", "a2"));
    child.stdout.destroy();
    const { code, stderr } = await done;
    assert.match(stderr, /cannot write to stdout/);
    assert.deepEqual([code, r.effects()], [1, ["a1", "a2"]]);
  });

  it("a full disk under stdout gives exit 1", { skip: !existsSync("/dev/full") }, async (t) => {
    const r = rig(t);
    await r.cli("send", "--key", "a1", "a1");
    const full = openSync("/dev/full", "w");
    t.after(() => closeSync(full));
    for (const args of [["status"], ["status", "--format", "csv"], ["--version"]]) {
      const { status } = spawnSync(process.execPath, [CLI, ...args], {
        cwd: r.folder,
        stdio: ["ignore", full, "ignore"],
      });
      assert.equal(status, 1, args.join(" "));
    }
  });

  it("ACP_RETRY_DB names the outbox, and the agent inherits neither it nor our token", async (t) => {
    const r = rig(t);
    const env = { ACP_RETRY_DB: "elsewhere.db", ACP_RETRY_TOKEN: "a-token-of-ours", OTHER: "kept" };
    const agent = ["sh", "-c", 'env > seen; exec "$@"', "sh", ...r.target.slice(1)];
    const { records } = await r.start(["send", "--key", "a1", "a1", "--format", "json", "--", ...agent], {
      env,
    }).done;
    assertHas(records().a1, { state: "completed" });
    assert.deepEqual([existsSync(r.books.path("elsewhere.db")), existsSync(r.db)], [true, false]);
    const seen = readFileSync(r.books.path("seen"), "utf8");
    assert.match(seen, /^OTHER=kept$/m);
    assert.doesNotMatch(seen, /^ACP_RETRY_(DB|TOKEN)=/m);
  });
});
