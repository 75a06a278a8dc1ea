import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { parse } from "csv-parse/sync";
import { sheetLines } from "../../src/base/sheet.js";
import { assertHas, prompts, rig } from "../rig/rig.js";

const TEMPLATES = ["--key", "{id}", "--prompt", "fix {Ticket title}", "--cwd", "{repo}"];

function withTickets(t) {
  const r = rig(t);
  mkdirSync(r.books.path("shop"));
  writeFileSync(r.books.path("tickets.csv"), "id;Ticket title;repo\r\n007;login;shop\r\n008;{repo};shop\r\n");
  return r;
}

describe("a spreadsheet", { concurrency: 3 }, () => {
  it("is run through templates, and a dry run stores and starts nothing", async (t) => {
    const r = withTickets(t);
    const run = (...flags) => r.cli("run", "tickets.csv", ...TEMPLATES, ...flags);
    const before = await run("--dry-run", ...r.target);
    assert.match(before.stdout, /^007: would be sent \(in .*shop\)\n {2}fix login\n008: /);
    assert.deepEqual([before.code, existsSync(r.db), r.starts()], [0, false, 0]);

    assert.equal((await run(...r.target)).code, 0);
    assert.deepEqual(r.sent(), ["fix login", "fix {repo}"]);
    assert.equal(r.received("session/new")[0].params.cwd, r.books.path("shop"));

    writeFileSync(r.books.path("tickets.csv"), "009;search;shop\n", { flag: "a" });
    const after = (await run("--dry-run", "--format", "json")).lines();
    assert.deepEqual(
      after.map(({ key, action, state }) => `${key} ${action} ${state}`),
      ["007 skip completed", "008 skip completed", "009 send null"],
    );
    assert.equal((await r.cli("status", "--format", "quiet")).stdout, "007\n008\n");
  });

  it("in a dry run, counts a queued prompt that a line corrects as the inbox's own", async (t) => {
    const r = rig(t);
    for (const key of ["a", "b"]) await r.cli("send", "--key", key, "as it was");
    const { stderr } = await r.cli("run", r.inbox([{ key: "a", prompt: "corrected" }]), "--dry-run");
    assert.match(stderr, /1 prompt would be sent.* 1 queued prompt from elsewhere/s);
  });

  it("gets errors that name flags from the command, and options from the library", async (t) => {
    const r = withTickets(t);
    const { code, stderr } = await r.cli(
      "run",
      "tickets.csv",
      "--key",
      "{id}",
      "--prompt",
      "{title}",
      ...r.target,
    );
    assert.match(stderr, /line 1: --prompt uses \{title\}.*"id", "Ticket title", "repo"/);
    assert.equal(code, 2);
    const outbox = await r.open();
    await assert.rejects(outbox.sendFile(r.books.path("tickets.csv"), { key: "{id}", prompt: "{title}" }), {
      code: "bad-input",
      message: /the option prompt uses \{title\}/,
    });
  });

  it("takes its prompt from a file, whatever the editor's line ends", async (t) => {
    const r = withTickets(t);
    for (const text of ["fix\n{Ticket title}", "\uFEFFfix\r\n{Ticket title}\r\n"]) {
      writeFileSync(r.books.path("prompt.md"), text);
      const args = ["tickets.csv", "--key", "{id}", "--prompt-file", "prompt.md"];
      assert.equal((await r.cli("run", ...args, ...r.target)).code, 0);
    }
    assert.deepEqual(r.sent(), ["fix\nlogin", "fix\n{repo}"]);
  });

  it("is previewed and sent by the library", async (t) => {
    const r = withTickets(t);
    const outbox = await r.open();
    const file = [
      r.books.path("tickets.csv"),
      { key: "{id}", prompt: "fix {Ticket title}", cwd: "{repo}" },
    ] as const;
    assertHas((await outbox.previewFile(...file))[0], {
      key: "007",
      action: "send",
      cwd: r.books.path("shop"),
    });
    assert.deepEqual(await outbox.list(), []);
    assert.deepEqual(await outbox.sendFile(...file), ["007", "008"]);
    assertHas(await outbox.settled("008"), { state: "completed" });
    await assert.rejects(outbox.previewFile(file[0], { ...file[1], prompt: "other {id}" }), {
      code: "key-conflict",
    });
  });

  it("comes out with a row for each prompt, in which no text is a formula", async (t) => {
    const answers = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "-12.50", 'a;=1, "b"\nc', "x".repeat(40_000)];
    const keys = answers.map((_, at) => `k-${at}`);
    const r = rig(t, Object.fromEntries(keys.map((key, at) => [key, [[`say:${answers[at]}`]]])));
    const { stdout } = await r.cli(
      "run",
      r.inbox(prompts(...keys)),
      "--format",
      "csv",
      "--concurrency",
      "3",
      ...r.target,
    );
    assert.ok(stdout.startsWith("\uFEFFkey,"));
    const rows: Record<string, string>[] = parse(stdout, { bom: true, columns: true });
    assert.deepEqual(
      rows.map(({ key, state }) => [key, state]),
      keys.map((key) => [key, "completed"]),
    );
    const texts = rows.map(({ text }) => text);
    assert.deepEqual(texts.slice(0, -1), ["'=1+1", "'@SUM(A1)", "' +cmd", "'-2+3", "-12.50", answers[5]]);
    assert.match(texts.at(-1) ?? "", /^x{32000}… \(cut here/);
    assert.equal((await r.cli("status", "--format", "csv")).stdout, stdout);
    assert.equal((await r.cli("show", "k-0", "--format", "csv")).code, 2);
  });
});

it("a column of the user's stays one column, whichever rows have a field of its name", async () => {
  const meta = { cost: "high", stopped: "no" };
  const rows = [
    { key: "a", cost: null, meta },
    { key: "b", cost: { amount: 1 }, stopped: ["sleep"], meta },
  ];
  let sheet = "";
  for await (const line of sheetLines(() => rows)) sheet += line;
  const read = parse(sheet, { bom: true, columns: true });
  assert.equal(read.length, 2);
  for (const row of read) assertHas(row, { cost: "", "meta.cost": "high", "meta.stopped": "no" });
});

it("a database's URL that is given as the inbox is not shown with its password", async (t) => {
  const r = rig(t);
  const { code, stderr } = await r.cli("run", "postgres://ada:hunter2@db.invalid/jobs", ...r.target);
  assert.deepEqual([code, stderr.includes("hunter2"), stderr.includes("ada@db.invalid")], [2, false, true]);
});
