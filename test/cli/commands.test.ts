import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, prompts, rig } from "../rig/rig.js";

describe("the commands", { concurrency: 3 }, () => {
  it("each have help with an example", async (t) => {
    const r = rig(t);
    const listing = (await r.cli("--help")).stdout.split("Commands:")[1].split("\n\n")[0];
    const commands = listing.match(/(?<=^ {2})(?!help)\w+/gm);
    assert.ok(commands.length >= 8);
    for (const command of commands) {
      assert.match(
        (await r.cli(command, "--help")).stdout,
        new RegExp(`Examples?:[\\s\\S]*acp-retry ${command}`),
      );
    }
  });

  it("exit 2 on a usage error, say what is wrong, and create nothing", async (t) => {
    const r = rig(t);
    for (const [args, message] of [
      [["run", "inbox.jsonl"], /name the agent after --/],
      [["run", "missing.jsonl", ...r.target], /cannot read missing.jsonl/],
      [["run", "-", "--concurrency", "0", ...r.target], /whole number above 0/],
      [["run", "-", "--approve-all", "--deny-all", ...r.target], /cannot be used with/],
      [["resolve", "a1"], /exactly one of/],
      [["show", "a1"], /no outbox at/],
      [["prune", "--older-than", "30"], /not a duration/],
      [["stauts"], /Did you mean status/],
    ]) {
      const { code, stderr } = await r.cli(...args);
      assert.match(stderr, message);
      assert.equal(code, 2, args.join(" "));
    }
    assert.equal(existsSync(r.db), false);
  });

  it("refuse a file that is no outbox, and leave it as it is", async (t) => {
    const r = rig(t);
    const text = "my notes\n".repeat(100);
    writeFileSync(r.books.path("notes.txt"), text);
    const { code, stderr } = await r.cli("send", "--key", "a1", "a1", "--db", "notes.txt", ...r.target);
    assert.match(stderr, /is not an acp-retry outbox/);
    assert.equal(code, 2);
    assert.equal(readFileSync(r.books.path("notes.txt"), "utf8"), text);
  });

  it("send only stores without an agent, and delivers once with one", async (t) => {
    const r = rig(t);
    const send = ["send", "--key", "a1", "--format", "json", "a1"];
    assertHas((await r.cli(...send)).records().a1, { state: "queued" });
    for (const _ of [1, 2])
      assertHas((await r.cli(...send, ...r.target)).records().a1, { state: "completed" });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("status and show tell what a held prompt may have done, and what to type", async (t) => {
    const r = rig(t, { a1: [["save", "ask", "act", "log:out of memory", "die"]] });
    await r.run(prompts("a1", "a2", "b1"), "--approve-all");
    const told =
      /a1 is held: the agent exited \(SIGKILL\)[\s\S]*may have run: run a1 {2}\(granted[\s\S]*out of memory[\s\S]*resolve a1/;
    const status = (await r.cli("status")).stdout;
    assert.match(status, /^1 completed, 1 queued, 1 interrupted\./);
    assert.match(status, told);
    assert.match((await r.cli("show", "a1")).stdout, told);
    assert.match((await r.cli("show", "a2")).stdout, /a2 waits behind a1/);
    assert.equal((await r.cli("status", "--state", "held", "--format", "quiet")).stdout, "a1\n");
    assert.deepEqual((await r.cli("show", "a1", "--format", "json")).records().a1.actions, [
      { attempt: 1, kind: "execute", title: "run a1", status: "granted", granted: true },
    ]);
  });

  it("demo shows losses without retry, repeats with blind retry, and neither with ours", async (t) => {
    const [none, blind, ours] = (await rig(t).cli("demo", "--format", "json")).lines();
    assertHas(none, { twice: 0, lost: 3 });
    assertHas(blind, { twice: 2, lost: 0 });
    assertHas(ours, { client: "acp-retry", once: 7, twice: 0, lost: 0, held: 3 });
  });

  it("demo leads with a crash in mid-command, whose work finishes once", async (t) => {
    const { stdout } = await rig(t).cli("demo");
    assert.match(stdout, /prompt: completed +attempts: 2 +times asked for: 2 +times deployed: 1\n/);
  });
});
