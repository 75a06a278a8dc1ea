// Each limit in docs/limits.md, from just inside it and from past it. The commands run under a cap on the heap.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { MAX_LINE_BYTES as INBOX_LINE_BYTES, MIB } from "../../src/inbox/limits.js";
import { MAX_LINE_BYTES, MAX_NESTING } from "../../src/rpc/limits.js";
import { connectTo } from "../../src/rpc/socket.js";
import { rawClient, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, CLI, prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { nested } from "./mutants.js";

const CAP = { env: { NODE_OPTIONS: "--max-old-space-size=256" } };
const frameWith = (json) => `{"jsonrpc":"2.0","method":"_x","params":${json}}\n`;
/** `JSON.parse` would need about twice the cap for it. */
const BRACKETS = frameWith(nested(8_000_000));

/** Writes one line that never ends, until `isOver`. Gives how much was taken. */
async function flood(writable, isOver) {
  const piece = Buffer.alloc(MIB, "x");
  let written = 0;
  writable.on("error", () => {});
  for (; !isOver() && written < 4 * INBOX_LINE_BYTES; written += MIB) {
    await new Promise((resolve) => writable.write(piece, resolve));
  }
  return written;
}

describe("inside the limits", () => {
  it("takes a 30 MB prompt from run, through the proxy and a server, to the agent", async (t) => {
    const r = rig(t, { turn: ["act", "say:done"] });
    const server = await serve(r, CAP);
    const proxy = [process.execPath, CLI, "proxy", "--connect", server.address];
    const inbox = r.inbox([{ key: "big", prompt: "x".repeat(30_000_000) }]);
    const { code, records } = await r.start(["run", inbox, "--format", "json", "--", ...proxy], CAP).done;
    assertHas({ code, ...records().big }, { code: 0, state: "completed", attempts: 1 });
    assert.equal(r.effects().length, 1);
    assert.ok(r.received("session/prompt")[0].length > 30_000_000);
  });

  it("signs, records and grants a tool call that is nested to the limit", async (t) => {
    // The message, its params and the tool call are three levels.
    const toolCall = { toolCallId: "t", kind: "edit", rawInput: JSON.parse(nested(MAX_NESTING - 3)) };
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
    const ask = `call:${JSON.stringify(["session/request_permission", { toolCall, options }])}`;
    const r = rig(t, { ledger: {}, turn: [ask, "act", "say"] });
    assertHas((await r.run(prompts("a1"), "--approve-all")).a1, { state: "completed" });
    assert.equal(r.books.lines("replies")[0].result.outcome.optionId, "yes");
  });
});

describe("past the limits", { concurrency: 2 }, () => {
  it("holds a prompt whose agent sends millions of brackets, and does not resend it", async (t) => {
    const r = rig(t, { turn: ["act", `print:${BRACKETS}`] });
    const { code, records, stderr } = await r.start(
      ["run", r.inbox(prompts("a1")), "--format", "json", ...r.target],
      CAP,
    ).done;
    assertHas({ code, ...records().a1 }, { code: 6, cause: "too-large", attempts: 1 });
    assert.match(stderr, /nested deeper than the limit of 512 levels/);
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("refuses an inbox line before its end has come, and an entry of brackets, and reads on", async (t) => {
    const r = rig(t);
    const { child, output, done } = r.start(["run", "-", "--format", "json", ...r.target], CAP);
    const written = await flood(child.stdin, () => output.stderr !== "");
    child.stdin.end(`\n{"key":"deep","prompt":${nested(1_000_000)}}\n{"key":"a","prompt":"a"}\n`);
    const { code, stderr } = await done;
    assert.ok(written < 4 * INBOX_LINE_BYTES);
    assert.match(stderr, /line 1: the line is over 128 MiB.*\n.*line 2: the entry is nested more than 64/);
    assert.deepEqual([code, r.effects()], [2, ["a"]]);
  });

  it("refuses a prompt over 31 MiB, and stores nothing of its inbox", async (t) => {
    const r = rig(t);
    writeFileSync(
      r.books.path("big"),
      `{"key":"a","prompt":"a"}\n{"key":"b","prompt":"${"x".repeat(31 * MIB)}"}`,
    );
    const { code, stderr } = await r.start(["run", "big", ...r.target], CAP).done;
    assert.match(stderr, /line 2: the prompt is over 31 MiB/);
    assert.deepEqual([code, r.starts()], [2, 0]);
  });

  it("has a server drop a client at an endless line or at brackets, and serve the next", async (t) => {
    const r = rig(t);
    const server = await serve(r, CAP);
    const dial = () => connectTo(server.address.slice("unix:".length));
    const endless = (await dial()).resume();
    assert.ok((await flood(endless, () => endless.destroyed)) < 2 * MAX_LINE_BYTES);
    const deep = (await dial()).resume();
    deep.write(BRACKETS);
    await until("the server to hang up", () => deep.destroyed);
    const client = await rawClient(await server.dial());
    t.after(client.close);
    assert.equal(stopReasonOf(await client.prompt(await client.newSession(), "a")), "end_turn");
  });

  for (const [what, feed, told] of [
    ["an endless line", (stdin) => flood(stdin, () => stdin.destroyed), /the client sent a line longer/],
    ["brackets", (stdin) => stdin.write(BRACKETS), /the client sent a message nested deeper/],
  ]) {
    it(`ends the proxy at ${what} from its client`, async (t) => {
      const r = rig(t);
      const { child, output } = r.start(["proxy", ...r.target], CAP);
      const [[, signal]] = await Promise.all([once(child, "close"), feed(child.stdin)]);
      assert.match(output.stderr, told);
      assert.deepEqual([signal, r.starts()], [null, 0]);
    });
  }
});
