import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { newUrl, query, skip } from "../postgres/cluster.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

/** Projects inside the rig's folder, which can be deleted and copied without the agent's books. */
function projects(t, script?) {
  const r = rig(t, script);
  const at = (...names: string[]) => join(r.folder, ...names);
  const cli = (project: string, args: string[], env = {}) => {
    mkdirSync(at(project), { recursive: true });
    return r.start(args, { cwd: at(project), env }).done;
  };
  const run = (project: string, keys: string[], flags: string[] = [], env = {}) =>
    cli(project, ["run", at(r.inbox(prompts(...keys))), ...flags, ...r.target], env);
  const remove = (...names: string[]) => rmSync(at(...names), { recursive: true });
  const copy = (from: string, to: string) => cpSync(at(from), at(to), { recursive: true });
  return { r, at, cli, run, remove, copy };
}

function assertRefused({ code, stderr }, message: RegExp) {
  assert.match(stderr, message);
  assert.equal(code, 2);
}

describe("an outbox is not lost in silence", { concurrency: 3 }, () => {
  it("one that is gone is refused, also after a rename, until the user starts afresh", async (t) => {
    const { r, at, cli, run, remove } = projects(t);
    await run("one", ["a"]);
    remove("one", ".acp-retry");
    assertRefused(await run("one", ["a"]), /was used before, and is gone.*--start-afresh/);
    assert.match((await cli("one", ["status"])).stderr, /warning: .* is gone/);
    renameSync(at("one"), at("two"));
    assertRefused(await run("two", ["a"]), /is gone/);
    assert.deepEqual([r.effects(), existsSync(at("two", ".acp-retry"))], [["a"], false]);
    assert.equal((await run("two", ["a"], ["--start-afresh"])).code, 0);
    assert.equal((await run("two", ["a"])).code, 0);
    assert.deepEqual(r.effects(), ["a", "a"]);
  });

  it("a fresh clone at the same path is a new project", async (t) => {
    const { r, run, remove } = projects(t);
    await run("one", ["a"]);
    remove("one");
    assert.equal((await run("one", ["a"])).code, 0);
    assert.deepEqual(r.effects(), ["a", "a"]);
  });

  it("one outside the project is missed with its whole folder, and so is one that was emptied", async (t) => {
    const { r, at, run, remove } = projects(t);
    const db = ["--db", at("data", "outbox.db")];
    await run("one", ["a"], db);
    remove("data");
    assertRefused(await run("one", ["a"], db), /is gone/);
    mkdirSync(at("data"));
    writeFileSync(at("data", "outbox.db"), "");
    assertRefused(await run("one", ["a"], db), /not the one that was last used there.*--start-afresh/);
    assert.deepEqual(r.effects(), ["a"]);
  });

  it("an older copy takes cancels, and sends nothing until it is accepted", async (t) => {
    const { r, cli, run, remove, copy } = projects(t);
    await cli("one", ["send", "--key", "a", "a"]);
    copy("one/.acp-retry", "old");
    await run("one", ["a"]);
    remove("one", ".acp-retry");
    copy("old", "one/.acp-retry");
    assert.equal((await cli("one", ["cancel", "a"])).code, 0);
    assertRefused(await run("one", ["a", "b"], ["--start-afresh"]), /restored copy.*--accept-restored/);
    await run("one", ["a", "b"], ["--accept-restored"]);
    assert.equal((await run("one", ["a", "b", "c"])).code, 0);
    assert.deepEqual(r.effects(), ["a", "b", "c"]);
  });

  it("an inbox that another folder's outbox delivered is refused, even with lines added", async (t) => {
    const { r, at, run } = projects(t);
    await run("one", ["a"]);
    assertRefused(await run("two", ["b", "a"]), /delivered by another outbox, .*one.*--start-afresh.*--db/);
    assert.equal(existsSync(at("two", ".acp-retry")), false);
    renameSync(at("one"), at("moved"));
    assert.equal((await run("moved", ["a"])).code, 0);
    assert.equal((await run("two", ["other"])).code, 0);
    assert.deepEqual(r.effects(), ["a", "other"]);
  });

  it("a CI re-run needs its outbox, and a home that cannot be written is no obstacle", async (t) => {
    const { r, at, run, remove } = projects(t);
    const homeless = { XDG_STATE_HOME: "", HOME: at("nowhere") };
    const rerun = { ...homeless, GITHUB_RUN_ATTEMPT: "2" };
    assertRefused(await run("one", ["a"], [], rerun), /re-run \(GITHUB_RUN_ATTEMPT=2\).*--start-afresh/);
    assert.equal((await run("one", ["a"], [], { ...homeless, GITHUB_RUN_ATTEMPT: "1" })).code, 0);
    assert.equal((await run("one", ["a"], [], rerun)).code, 0);
    remove("one", ".acp-retry");
    assert.equal((await run("one", ["b"], [], homeless)).code, 0);
    assert.deepEqual([r.effects(), existsSync(at("nowhere"))], [["a", "b"], false]);
  });

  it("an outbox from another checkout does not work in that one unasked", async (t) => {
    const { r, at, run, copy } = projects(t);
    await run("one", ["a1"]);
    copy("one", "two");
    assertRefused(
      await run("two", ["a1", "a2"]),
      /conversation a would still work in .*one.*--accept-restored/,
    );
    assert.deepEqual(r.effects(), ["a1"]);
    assert.equal((await run("two", ["a1", "a2"], ["--accept-restored"])).code, 0);
    assert.equal(r.received("session/new")[0].params.cwd, at("one"));
  });

  it("a backup is known as one on a machine that remembers nothing, and so is a marked outbox", async (t) => {
    const { r, at, cli, run } = projects(t);
    await cli("one", ["send", "--key", "a", "a"]);
    assert.match((await cli("one", ["backup", at("backup.db")])).stdout, /backed up in .*\nTo restore it/);
    assertRefused(await cli("one", ["backup", at("backup.db")]), /exists/);
    const elsewhere = { XDG_STATE_HOME: at("state") };
    assertRefused(await run("two", ["a"], ["--db", at("backup.db")], elsewhere), /--accept-restored/);
    assert.equal((await cli("one", ["restored"])).code, 0);
    assertRefused(await run("one", ["a"]), /--accept-restored/);
    assert.deepEqual(r.effects(), []);
  });

  it("the library refuses alike, and names its options", async (t) => {
    const { r, at, remove } = projects(t);
    const first = await r.open();
    await first.backUp(at("backup.db"));
    await deliver(first, prompts("a"));
    await first.close();
    remove(".acp-retry");
    await assert.rejects(r.open(), { code: "store-refused", message: /is gone.*the option startAfresh/ });
    cpSync(at("backup.db"), r.db);
    await assert.rejects(r.open(), { code: "store-refused", message: /the option acceptRestored/ });
    assertHas((await deliver(await r.open({ acceptRestored: true }), prompts("b"))).b, {
      state: "completed",
    });
  });

  it("a Postgres outbox whose schema was dropped is refused too", { skip }, async (t) => {
    const r = rig(t);
    const db = await newUrl();
    await (await r.open({ db, agent: undefined })).close();
    await query(db, `DROP SCHEMA ${new URL(db).searchParams.get("schema")} CASCADE`);
    await assert.rejects(r.open({ db }), { code: "store-refused", message: /is gone/ });
    assertHas((await deliver(await r.open({ db, startAfresh: true }), prompts("a"))).a, {
      state: "completed",
    });
  });

  it("a mistyped folder stores nothing, so the corrected line runs", async (t) => {
    const { r, at } = projects(t);
    mkdirSync(at("repo"));
    assertRefused(
      await r.run([...prompts("b"), { key: "a", prompt: "a", cwd: "rpeo" }]),
      /line 2: cwd: .* is not a folder/,
    );
    assert.equal((await r.cli("status", "--format", "quiet")).stdout, "");
    assertHas((await r.run([{ key: "a", prompt: "a", cwd: "repo" }])).a, { state: "completed" });
  });
});
