import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, prompts, rig, until } from "../rig/rig.js";

const FIELDS =
  "key conversation sessionId state verdict reason cause blockedBy stopReason text attempts denied priority runAt " +
  "cwd createdAt settledAt settledBy usage cost meta";
const line = (key) => `${JSON.stringify(prompts(key)[0])}\n`;

describe("run", { concurrency: 3 }, () => {
  it("prints a finished inbox's results again, and starts no agent", async (t) => {
    const r = rig(t);
    const first = await r.startRun(prompts("a1", "a2", "solo")).done;
    for (const record of first.lines()) assert.equal(Object.keys(record).join(" "), FIELDS);
    const again = await r.startRun(prompts("a1", "a2", "solo", "a1")).done;
    assert.equal(again.stdout, first.stdout);
    assert.equal(again.code, 0);
    assert.equal(r.books.lines("pids").length, 1);
    assert.deepEqual(r.sent(), ["a1", "a2", "solo"]);
    assert.equal((await r.cli("status", "--format", "json")).stdout, first.stdout);
  });

  it("prints text for people, and with --format quiet only the answers", async (t) => {
    const r = rig(t, { b1: [["save", "say:\u001b[2Jhalf", "die"]] });
    const args = ["run", r.inbox(prompts("a1", "b1"))];
    assert.equal(
      (await r.cli(...args, ...r.target)).stdout,
      "a1: completed\n  did a1\nb1: interrupted (held, agent-exited)\n  \\u001b[2Jhalf\n",
    );
    assert.equal((await r.cli(...args, "--format", "quiet", ...r.target)).stdout, "did a1\n");
  });

  it("delivers what else is open, and exits for its own keys only", async (t) => {
    const r = rig(t, { b1: [["save", "act", "say", "die"]] });
    await r.cli("send", "--key", "b1", "b1");
    const { code, lines } = await r.startRun(prompts("a1")).done;
    assert.deepEqual(
      lines().map(({ key }) => key),
      ["a1"],
    );
    assert.equal(code, 0);
    assert.deepEqual(r.effects(), ["b1", "a1"]);
    assert.equal((await r.cli("run", ...r.target)).code, 6);
  });

  for (const [name, bad, cause] of [
    ["a line cut short", '{"key": "a2", "pro', /line 2: .*cut short/],
    ["a misspelt field", '{"key": "a2", "converstion": "a", "prompt": "x"}', /line 2: .*"conversation"/],
    ["a key with two contents", '{"key": "a1", "prompt": "other"}', /line 2: the key a1 is already used/],
  ]) {
    it(`stores and sends nothing from a file with ${name}`, async (t) => {
      const r = rig(t);
      writeFileSync(r.books.path("bad.jsonl"), line("a1") + bad);
      const { code, stdout, stderr } = await r.cli("run", "bad.jsonl", ...r.target);
      assert.match(stderr, cause);
      assert.deepEqual([code, stdout], [2, ""]);
      assert.equal((await r.cli("status", "--format", "json")).stdout, "");
      assert.equal(r.starts(), 0);
    });
  }

  it("streams stdin: answers each line as it comes, reports a bad one and goes on", async (t) => {
    const r = rig(t);
    const { child, output, done } = r.start(["run", "-", "--format", "json", ...r.target]);
    child.stdin.write(line("a1"));
    await until("the first result", () => output.stdout.includes("did a1"));
    child.stdin.end(`not json\n${line("a2")}`);
    const { code, stderr } = await done;
    assert.match(stderr, /stdin, line 2/);
    assert.equal(code, 2);
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });
});

describe("Ctrl-C", { concurrency: 2 }, () => {
  async function interrupt(r) {
    const run = r.startRun(prompts("a1", "a2"));
    await r.marked("running");
    run.child.kill("SIGINT");
    await until("the notice", () => run.output.stderr.includes("Ctrl-C again"));
    return run;
  }

  it("once lets the running turn end, and leaves the rest queued", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await:go", "act", "say"]] });
    const run = await interrupt(r);
    r.mark("go");
    const { code, records } = await run.done;
    assertHas(records().a1, { state: "completed" });
    assertHas(records().a2, { state: "queued", attempts: 0 });
    assert.equal(code, 130);
    assert.equal((await r.run(prompts("a1", "a2"))).code, 0);
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("twice stops the agent now, and holds the turn with its text", async (t) => {
    const r = rig(t, { a1: [["save", "ignore-term", "say", "mark:running", "hang"]] });
    const run = await interrupt(r);
    const pressing = setInterval(() => run.child.kill("SIGINT"), 200);
    await until("the results", () => run.output.stdout !== "").finally(() => clearInterval(pressing));
    const { records } = await run.done;
    assertHas(records().a1, { state: "interrupted", cause: "client-crashed", text: "did a1" });
    assert.deepEqual(r.alive(), []);
    assertHas((await r.run(prompts("a1", "a2"))).a2, { blockedBy: "a1" });
  });
});
