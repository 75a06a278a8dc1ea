import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { parse } from "csv-parse/sync";
import { assertHas, CLI, deliver, prompts, rig, until } from "../rig/rig.js";

const DIES = [["save", "ask", "act", "die"]];
const keysOf = (records) => records.map(({ key }) => key);

describe("the morning after", { concurrency: 2 }, () => {
  it("the nightly example goes from a spreadsheet to a sheet of results", (t) => {
    const r = rig(t);
    writeFileSync(r.books.path("acp-retry"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, {
      mode: 0o700,
    });
    const script = (name: string) =>
      spawnSync("sh", [fileURLToPath(new URL(`../../examples/nightly/${name}`, import.meta.url))], {
        cwd: r.folder,
        env: { ...process.env, PATH: `${r.folder}:${process.env.PATH}` },
        encoding: "utf8",
      });
    const night = script("night.sh");
    assert.equal(night.status, 6, night.stderr);
    assert.match(night.stdout, /^ticket-011: completed/);
    const held = readFileSync(r.books.path("held.jsonl"), "utf8").trim().split("\n");
    assert.deepEqual(
      held.map((line) => JSON.parse(line).meta.id),
      ["009", "012"],
    );
    const morning = script("morning.sh");
    assert.equal(morning.status, 0, morning.stderr);
    assert.match(
      morning.stdout,
      /2 prompts are held \(agent-exited\)\.\n {2}For example, ticket-009 is held/,
    );
    assert.match(
      morning.stdout,
      /Next: acp-retry resolve --all --state held --cause agent-exited --continue \| --done/,
    );
    assert.match(morning.stdout, /Transcript\n +[\d:]+ +execute: .*\(no result seen\)/);
    const rows: Record<string, string>[] = parse(readFileSync(r.books.path("results.csv")), {
      bom: true,
      columns: true,
    });
    assert.deepEqual(
      rows.map(({ id, state }) => `${id} ${state}`),
      ["007", "008", "009", "010", "011", "012"].map((id) => `${id} completed`),
    );
    assertHas(rows[1], { customer: "bob", "Ticket title": 'The export has "N/A"; it should be empty' });
  });

  it("the library groups, filters and settles many, and one bad key changes nothing", async (t) => {
    const r = rig(t, { a1: DIES, b1: DIES, c1: [["save", "ask", "say", "end:max_tokens"]] });
    const first = await r.open({ permissions: "approve-all", onInterrupted: "hold" });
    await deliver(first, prompts("a1", "a2", "b1", "c1", "d1"));
    await first.close();
    const outbox = await r.open({ agent: undefined });
    assert.deepEqual(await outbox.groups(), [
      { state: "held", cause: "agent-exited", count: 2, blocked: 1, example: "a1" },
      { state: "held", cause: "stopped-early", count: 1, blocked: 0, example: "c1" },
    ]);
    assert.deepEqual(keysOf(await outbox.list({ conversation: "a", since: "1h" })), ["a1", "a2"]);
    assert.deepEqual(await outbox.list({ since: new Date(Date.now() + 60_000) }), []);
    await assert.rejects(outbox.list({ since: "yesterday" }), /the option since/);

    await assert.rejects(outbox.resolveAll(["a1", "d1"], "done"), { code: "wrong-state" });
    await assert.rejects(outbox.cancelAll(["a2", "nobody"]), { code: "unknown-key" });
    assert.deepEqual(keysOf(await outbox.resolveAll({}, "drop", { dryRun: true })), ["a1", "b1", "c1"]);
    assert.deepEqual(keysOf(await outbox.resolveAll({ cause: "agent-exited" }, "done")), ["a1", "b1"]);
    assert.deepEqual(keysOf(await outbox.cancelAll({ conversation: "a" })), ["a2"]);
    assert.deepEqual(
      (await outbox.list()).map(({ state }) => state),
      ["completed", "cancelled", "completed", "interrupted", "completed"],
    );
  });

  it("a trial in which every request is denied exits 5, and uses up no key", async (t) => {
    const asks = [["save", "ask", "act", "say"]];
    const r = rig(t, { a: [...asks, ...asks], b: [...asks, ...asks] });
    const trial = await r.run(prompts("a", "b"), "--deny-all");
    assertHas(trial.a, { state: "completed", denied: 1 });
    assert.match(
      trial.stderr,
      /Next: acp-retry resolve --all --state completed --cause all-denied --continue \| --resend/,
    );
    assert.deepEqual([trial.code, r.effects()], [5, []]);
    assert.equal((await r.cli("resolve", "a", "--cause", "all-denied", "--resend")).code, 2);
    assert.equal((await r.cli("resolve", "a", "b", "--resend")).code, 0);
    assert.deepEqual([(await r.run(prompts("a", "b"), "--approve-all")).code, r.effects()], [0, ["a", "b"]]);
  });

  it("--on-held hears of a hold again after a crash or a failure, and then no more", async (t) => {
    const r = rig(t, { a: DIES });
    const run = (command: string) => r.startRun(prompts("a"), "--approve-all", "--on-held", command);
    const killed = run("echo > started; while [ -e started ]; do sleep 0.1; done");
    await until("the command", () => existsSync(r.books.path("started")));
    killed.child.kill("SIGKILL");
    rmSync(r.books.path("started"));
    await killed.done;
    assert.match((await run("exit 3").done).stderr, /--on-held failed, and is tried again later: .*code 3/);
    for (const _ of [1, 2]) assert.equal((await run("cat >> told").done).code, 6);
    assertHas(JSON.parse(readFileSync(r.books.path("told"), "utf8")), { key: "a", cause: "agent-exited" });
    assert.deepEqual(r.effects(), ["a"]);
  });

  it("onHeld hears of each new hold of a prompt, and not of one that verify settles", async (t) => {
    const r = rig(t, { a: [...DIES, ...DIES], b: DIES });
    const told: string[] = [];
    const outbox = await r.open({
      permissions: "approve-all",
      verify: ({ key }) => (key === "b" ? "done" : "unknown"),
      onHeld: ({ key, attempts }) => told.push(`${key} ${attempts}`),
    });
    await deliver(outbox, prompts("a", "b"));
    await until("the first hold", () => told.length > 0);
    await outbox.resolve("a", "resend");
    await outbox.settled("a");
    await outbox.close();
    assert.deepEqual(told, ["a 1", "a 2"]);
  });
});
