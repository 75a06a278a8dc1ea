// The page in a real browser: Chromium from the PATH.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { parse } from "csv-parse/sync";
import { type Browser, chromium } from "playwright-core";
import which from "which";
import { openOutbox } from "../../dist/index.js";
import { rig } from "../rig/rig.js";
import { skipUnless } from "../servers/skip.mjs";
import { MID_ACTION, runWithPage, serve } from "./stage.js";

const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .map((name) => which.sync(name, { nothrow: true }))
  .find(Boolean);
let browser: Browser;

/** The test fails if the page throws, breaks its content policy, or asks anyone but its own server. */
async function visit(t, url, options = {}) {
  const page = await browser.newPage({ reducedMotion: "reduce", ...options });
  page.setDefaultTimeout(Number(process.env.TEST_PATIENCE_MS ?? 90_000));
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content.Security|Trusted/i.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

const edit = (oldText, newText) => {
  const content = [{ type: "diff", path: "site.conf", oldText, newText }];
  // A read, since an edit that the agent did not ask about would hold the turn.
  const call = { toolCallId: "edit", kind: "read", title: "Preview", status: "completed", content };
  return `update:${JSON.stringify({ sessionUpdate: "tool_call", ...call })}`;
};
const button = (within, name) => within.getByRole("button", { name, exact: true });
const sees = (within, text) => within.getByText(text).first().waitFor();

describe("the page", { skip: skipUnless(executablePath, "Chromium is not installed") }, () => {
  before(async () => {
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  });
  after(() => browser.close());

  it("settles holds one by one and in bulk, and refuses a stale order", async (t) => {
    const keys = ["first", "second", "third", "fourth"];
    const script = Object.fromEntries(keys.map((key) => [key, [MID_ACTION]]));
    // A turn that works between the crashes keeps them from counting as an outage.
    const inbox = ["first", "second", "fine", "third", "fourth"];
    const { stage, url, atRest, child, done } = await runWithPage(t, script, inbox, "--concurrency", "1");
    await atRest();
    const page = await visit(t, url);
    await page.getByRole("link", { name: "Needs you 4" }).first().click();
    assert.equal(new URL(page.url()).search, "");
    const dialog = page.getByRole("dialog");

    const first = page.getByRole("article", { name: "first" });
    await sees(first, "One action may have run, and nobody saw its result.");
    await button(first, "Send again").click();
    await sees(dialog, "it may do a second time");
    await button(dialog, "Send again").click();
    await first.waitFor({ state: "detached" });

    await button(page.getByRole("article", { name: "second" }), "Send again").click();
    await stage.cli("resolve", "second", "--done");
    await button(dialog, "Send again").click();
    await sees(dialog, "second has changed since you looked, so nothing was done");
    await page.keyboard.press("Escape");

    await button(page, "Mark all as done").click();
    await button(dialog, "Mark 2 prompts as done").click();
    await sees(page, "Nothing needs you");
    await page.keyboard.press("1");
    await page.getByRole("link", { name: "Completed 5" }).waitFor();
    await page.getByRole("img", { name: "5 completed, 4 faults" }).waitFor();
    assert.deepEqual(stage.effects(), [...inbox, "first"]);

    child.kill("SIGINT");
    const { code, records } = await done;
    assert.deepEqual([code, records().first.state], [0, "completed"]);
    await sees(page.getByRole("alert"), "The server does not answer.");
  });

  it("approves one call and denies another, and sees the turn finish", async (t) => {
    const steps = [
      "save",
      "action:git push origin",
      "result",
      "action:git push --force",
      "result",
      "say:Pushed",
    ];
    const flags = ["--approve-all", "--ask", "git push*"];
    const { stage, url, api } = await runWithPage(t, { solo: [steps] }, ["solo"], ...flags);
    const page = await visit(t, url);
    await page.getByRole("link", { name: "Needs you 1" }).first().click();
    const dialog = page.getByRole("dialog");
    await button(page, "Approve and run").click();
    await sees(dialog, "git push origin");
    const { id } = (await api("needs-you")).json.approvals[0].approval;
    assert.deepEqual(stage.effects(), []);
    await button(dialog, "Approve and run").click();

    await sees(page, "git push --force");
    assert.equal((await api("answer", { key: "solo", id, verdict: "approve" })).status, 409);
    await page.getByRole("link", { name: "solo" }).click();
    await button(page.getByRole("region", { name: "Approval", exact: true }), "Deny").click();
    await button(dialog, "Deny").click();
    await sees(page, "Done. The agent finished its turn.");
    await sees(page.getByRole("region", { name: "Timeline" }), /approved by the web page/i);
    assert.deepEqual(stage.effects(), ["git push origin"]);
  });

  it("follows a live turn through a crash, at an address of its own", async (t) => {
    const steps = [
      "save",
      "say:Deploying now",
      edit("port = 80\n", "port = 443\n"),
      "action:deploy",
      "await:ran",
      "result",
      "await:seen",
      "die",
    ];
    const { stage, origin, token } = await runWithPage(t, { solo: [steps, ["say:All is out"]] }, ["solo"]);
    const page = await visit(t, `${origin}/prompt?key=solo&token=${token}`);
    const timeline = page.getByRole("region", { name: "Timeline" });
    await sees(timeline, "Running");
    await sees(timeline, "Deploying now");
    stage.mark("ran");
    await sees(timeline, "output of deploy");
    stage.mark("seen");
    await sees(page, "Done. The agent finished its turn.");
    await page.reload();
    await sees(timeline, "Attempt 2");
    assert.match(
      await timeline.innerText(),
      /Attempt 1.*Deploying now.*-port = 80\n\+port = 443.*deploy.*Ran, exit 0.*The agent crashed.*Attempt 2.*All is out/s,
    );
    assert.deepEqual(stage.effects(), ["deploy"]);
  });

  it("shows hostile text as text, in every view, and within a phone's width", async (t) => {
    const markup = `<img src=/hit onerror="document.title='hit'"><script>document.title='hit'</script>`;
    const key = `../?#&${markup}`;
    const steps = [
      "save",
      `say:${markup}`,
      edit(markup, `${markup}!`),
      `log:${markup}`,
      `action:rm \u202e${markup}${"x".repeat(300)}`,
      "die",
    ];
    const entry = { key, conversation: markup, prompt: `=1+1 ${markup}`, [markup]: "javascript:alert(1)" };
    const { url, atRest } = await runWithPage(t, { [entry.prompt]: [steps] }, [entry]);
    await atRest();
    const page = await visit(t, url, { viewport: { width: 360, height: 700 } });
    const isInert = async (landmark) => {
      await sees(page, landmark);
      await sees(page.getByRole("main"), markup);
      assert.equal(await page.locator("main img, main script, main a:not([href^='/'])").count(), 0);
      assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
      assert.match(await page.title(), /acp-retry$/);
    };
    await isInert("Latest prompts");
    await page.keyboard.press("2");
    await isInert("rm \\u202e<img");
    await page.keyboard.press("3");
    await isInert("1 to 1 of 1");
    const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Export CSV").click()]);
    const [row] = parse(readFileSync(await download.path()), { bom: true, columns: true });
    assert.deepEqual([row.key, row.state], [key, "interrupted"]);
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await isInert("javascript:alert(1)");
    assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), key);
  });

  it("tells why sending is paused, and ends the wait when asked", async (t) => {
    const limited = `refuse:${JSON.stringify({ retryAfterMs: 3_600_000 })}`;
    const { stage, url } = await runWithPage(t, { solo: [[limited]] }, ["solo"]);
    const page = await visit(t, url);
    await sees(page, /Sending is paused\..*Next try: in (59 min|1 h)/);
    await button(page, "Try now").click();
    await page.getByRole("link", { name: "Completed 1" }).waitFor();
    assert.deepEqual(stage.effects(), ["solo"]);
  });

  it("asks for the token, and then searches, filters and pages", async (t) => {
    const stage = rig(t);
    const outbox = await openOutbox({ db: stage.db });
    t.after(() => outbox.close());
    const { origin, token } = await serve(stage);
    const page = await visit(t, `${origin}/prompts`);
    await page.getByLabel("Token").fill(token);
    await button(page, "Unlock").click();
    await sees(page, "No prompts yet");

    const entries = Array.from({ length: 120 }, (_, n) => ({
      key: `k${n}`,
      prompt: n % 2 ? "Refund" : "Deploy",
    }));
    await outbox.sendFile(stage.books.path(stage.inbox(entries)));
    await outbox.cancel("k7");
    await sees(page, "1 to 50 of 120");
    await sees(page, "No worker is running.");
    await page.getByRole("searchbox").fill("refund");
    await sees(page, "1 to 50 of 60");
    await page.getByRole("link", { name: "Older" }).click();
    await sees(page, "51 to 60 of 60");
    await page.getByLabel("state").selectOption("cancelled");
    await sees(page, "1 to 1 of 1");
    assert.equal(page.url(), `${origin}/prompts?q=refund&state=cancelled`);
    await page.getByRole("searchbox").fill("deploy");
    await sees(page, "No prompt matches");
    await page.goto(`${origin}/prompt?key=other`);
    await sees(page, "This could not be loaded");
  });
});
