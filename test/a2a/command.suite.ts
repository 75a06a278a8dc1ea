import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { a2aTarget } from "../../src/api/a2a.js";
import { assertHas, deliver, prompts } from "../rig/rig.js";
import { FAULTS } from "./server.mjs";
import { LEDGER, plainClient, stage } from "./stage.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const TOKEN = "a-token-that-must-not-be-shown";

describe("--a2a", { concurrency: 3 }, () => {
  it("sends the environment's credentials, and show prints each message's identifiers", async (t) => {
    const r = await stage(t, { a1: [["question:Which?"]], a2: [[`error:${TOKEN}`]] }, { token: TOKEN });
    const env = { ACP_RETRY_TOKEN: TOKEN, ACP_RETRY_A2A_HEADERS: "X-Team: shop\nX-Region: eu" };
    const words = ["run", r.inbox(prompts("a1", "a2")), "--on-interrupted", "continue", ...r.target];
    const run = await r.start(words, { env }).done;
    assert.equal(run.code, 0);
    for (const { headers } of r.server.requests) assertHas(headers, { "x-team": "shop", "x-region": "eu" });

    const [, answer, retry] = r.server.messages();
    const { stdout } = await r.cli("show", "a2");
    const rows = ({ messageId, contextId, taskId = "\\(none\\)", referenceTaskIds = "\\(none\\)" }) =>
      `messageId +${messageId}\\s+contextId +${contextId}\\s+taskId +${taskId}\\s+referenceTaskIds +${referenceTaskIds}`;
    assert.match(
      stdout,
      new RegExp(`taken by the task ${answer.taskId}\\s+${rows(answer)}\\s+attempt 2.*\\s+${rows(retry)}`),
    );
    assert.match(stdout, /failed \(error \[hidden\]\)/);
    assert.ok(!(stdout + run.stderr).includes(TOKEN));
  });

  it("picks up the task of a run that was killed", async (t) => {
    const r = await stage(t, { a1: [["save", "mark:running", "await:killed", "act", "say"]] });
    const first = r.startRun(prompts("a1"));
    await r.marked("running");
    first.child.kill("SIGKILL");
    await first.done;
    r.mark("killed");
    assertHas(await (await r.open()).settled("a1"), { state: "completed", text: "did a1", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("is refused together with what only ACP has", async (t) => {
    const r = await stage(t);
    const { code, stderr } = await r.cli("run", ...r.target, "--deny-all");
    assert.match(stderr, /--a2a <url>' cannot be used with option '--deny-all'/);
    assert.equal(code, 2);
    await assert.rejects(r.open({ assume: ["asks-before-acting"] }), /assume is for ACP agents/);
    assert.throws(() => a2aTarget("ftp://127.0.0.1"), /http\(s\) URL/);
    assert.throws(() => a2aTarget(r.server.url.replace("//", "//ada:secret@")), /holds no password/);
    assert.deepEqual(r.server.requests, []);
  });

  it("names the package to install, which nothing else needs", async (t) => {
    const r = await stage(t);
    const { dependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
    for (const name of ["dist", "package.json"])
      cpSync(join(ROOT, name), r.books.path(name), { recursive: true });
    for (const name of Object.keys(dependencies)) {
      const link = join(r.folder, "node_modules", name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(join(ROOT, "node_modules", name), link);
    }
    // A static import of the SDK, anywhere in the command, would end in Node's own error instead.
    const words = ["dist/cli/main.js", "run", ...r.target];
    await assert.rejects(promisify(execFile)(process.execPath, words, { cwd: r.folder }), {
      code: 2,
      stderr: "error: --a2a needs the package @a2a-js/sdk. Next: npm install @a2a-js/sdk\n",
    });
  });

  it("diagnoses a context on the server", async (t) => {
    const r = await stage(t);
    const client = await plainClient(r.server.url);
    for (let sends = 0; sends < 2; sends++) await client.send("m", { contextId: "c" });
    const { code, lines } = await r.cli("diagnose", "c", "--format", "json", ...r.target);
    assertHas(lines()[0], { firstBroken: "message-id", messages: 1, tasks: 2 });
    assert.equal(code, 6);
  });
});

describe("credentials", { concurrency: 3 }, () => {
  it("that are wrong leave every prompt queued", async (t) => {
    const r = await stage(t, {}, { token: TOKEN });
    const { a1 } = await deliver(await r.open(), prompts("a1"));
    assertHas(a1, { state: "queued", cause: "auth-required", attempts: 0 });
  });

  it("that lapse just before a send hold its prompt, until a ledger says that it never arrived", async (t) => {
    const r = await stage(t, {}, { ledger: LEDGER });
    r.server.onNext("send", FAULTS.status(401));
    const first = await r.open();
    assertHas((await deliver(first, prompts("a1"))).a1, { state: "in-doubt", cause: "auth-required" });
    await first.close();
    assertHas((await deliver(await r.open(), prompts("a1"))).a1, { state: "completed", attempts: 2 });
  });

  it("that are forbidden to send cost one prompt a hold, and not every one", async (t) => {
    const r = await stage(t);
    const idle = await r.open({ target: undefined });
    for (const entry of prompts("a1", "b1")) await idle.send(entry);
    r.server.onNext("send", FAULTS.status(403));
    const outbox = await r.open();
    assertHas(await outbox.settled("a1"), { state: "in-doubt", cause: "auth-required" });
    assertHas(await outbox.settled("b1"), { state: "queued", attempts: 0 });
  });

  it("go to no other origin, whether the card or a redirect names it", async (t) => {
    const other = await stage(t);
    const r = await stage(t, {}, { pointsTo: other.server.url });
    r.server.onNext(
      "card",
      FAULTS.status(307, { location: `${other.server.url}/.well-known/agent-card.json` }),
    );
    const target = a2aTarget(r.server.url, { headers: { authorization: `Bearer ${TOKEN}` } });
    assertHas((await deliver(await r.open({ target }), prompts("a1"))).a1, {
      state: "queued",
      cause: "start-failed",
    });
    assert.equal(r.server.calls("card").length, 2);
    assert.deepEqual(other.server.requests, []);
  });
});
