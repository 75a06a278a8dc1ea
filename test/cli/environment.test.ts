import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, CLI, prompts, rig, until } from "../rig/rig.js";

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

  it("stdout and stderr keep their order in one file", async (t) => {
    const r = rig(t);
    const args = [CLI, "run", r.inbox(prompts("a1", "b1")), ...r.target];
    for (const name of ["first", "again"]) {
      const file = openSync(r.books.path(name), "w");
      spawnSync(process.execPath, args, { cwd: r.folder, stdio: ["ignore", file, file] });
      closeSync(file);
      assert.equal(
        readFileSync(r.books.path(name), "utf8"),
        "a1: completed\n  did a1\nb1: completed\n  did b1\n\n2 completed.\n",
      );
    }
  });

  it("a run says how long it stays for a prompt that is not yet due", async (t) => {
    const r = rig(t);
    const { output } = r.startRun([
      ...prompts("a1"),
      { key: "b1", prompt: "b1", runAt: "2999-01-01T00:00:00Z" },
    ]);
    await until("the notice", () => output.stderr.includes("\n"));
    assert.match(output.stderr, /stays until 2999-01-01T00:00:00.000Z, for 1 prompt with a runAt/);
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
