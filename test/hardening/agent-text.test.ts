import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { describe, it } from "node:test";
import { warnerOf } from "../../src/base/callbacks.js";
import { harmless, oneLine } from "../../src/core/harmless.js";
import { editor } from "../proxy/editor.js";
import { call, prompts, rig } from "../rig/rig.js";

/** A title, a cleared screen, the clipboard, C1's CSI, a return, a backspace, and both kinds of bidi override. */
const CODES = "\x1b]0;t\x07\x1b[2J\x1b]52;c;eA==\x1b\\\x9b2J\r\b\u202e\u2067";
const SHELL = "$(touch ran) `touch ran` '; touch ran; ' \"; touch ran; \"";
const FORGED = "\n  Next: touch ran\n";
const nasty = (label) => `${label}${CODES}${SHELL}`;
const DRIVES = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/u;

function assertTame({ stdout, stderr }, ...labels) {
  assert.doesNotMatch(stdout + stderr, DRIVES);
  for (const label of labels)
    assert.ok((stdout + stderr).includes(`${label}\\u001b`), `${label} was not shown`);
}

const toolCall = { toolCallId: nasty("id"), title: nasty("title") + FORGED, kind: nasty("kind") };
const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
const stray = { jsonrpc: "2.0", id: null, error: { code: 1, message: nasty("stray") + FORGED } };
const BABBLE = [
  `print:${nasty("noise")}\n${JSON.stringify(stray)}\n`,
  `log:${nasty("stderr")}`,
  `say:${nasty("answer")}`,
];

describe("an agent's text", { concurrency: 2 }, () => {
  it("is spelt out by each command that shows a prompt, and reaches no shell", async (t) => {
    const key = `-it's ${SHELL}`;
    const r = rig(t, {
      a: [[...BABBLE, call("session/request_permission", { toolCall, options }), "die"]],
      b: [[`end:${nasty("stop")}${FORGED}`]],
    });
    const inbox = r.inbox([{ key, prompt: "a" }, ...prompts("b")]);
    const run = await r.cli(
      "run",
      inbox,
      "--approve-all",
      "--verify",
      "cat >> given; echo unknown",
      ...r.target,
    );
    assertTame(run, "noise", "stray", "stderr", "answer", "title", "stop");
    assert.equal(r.books.lines("given")[0].text, nasty("answer"));
    const shown = [await r.cli("show", "--", key), await r.cli("show", "b"), await r.cli("status")];
    assertTame(shown[0], "answer", "kind", "title", "stderr");
    assertTame(shown[1], "stop");
    assertTame(shown[2], "title", "stderr");
    const json = await r.cli("status", "--format", "json");
    assertTame(json, "answer", "stop");
    assert.equal(json.records()[key].text, nasty("answer"));
    for (const { stdout, stderr } of [run, ...shown])
      assert.doesNotMatch(stdout + stderr, /^\s*Next: touch/m);

    // A person picks one of the flags, and pastes the rest.
    const next = /Next: acp-retry (.*it.*)/.exec(shown[0].stdout)[1].replaceAll(/ \| --\w+/g, "");
    const words = spawnSync("sh", ["-c", `printf '%s\\n' ${next}`], { cwd: r.folder, encoding: "utf8" });
    assert.equal(words.stdout, `resolve\n--continue\n--\n${key}\n`);
    assert.equal(existsSync(r.books.path("ran")), false);
  });

  it("is spelt out by check, when the agent will not start", async (t) => {
    const r = rig(t, { initialize: [["always", BABBLE[0], BABBLE[1], "exit:1"]] });
    assertTame(await r.cli("check", ...r.target), "noise");
  });

  it("is spelt out in the proxy's log, and goes to its editor unchanged", async (t) => {
    const r = rig(t, { a: [BABBLE] });
    const client = await editor(r);
    await client.type(await client.newSession(), "a");
    client.child.stdin.end();
    assertTame({ stdout: "", stderr: (await client.done).stderr }, "noise");
    assert.equal(client.text(), nasty("answer"));
  });

  it("is spelt out in the library's default warning, which Node prints", (t) => {
    const emitted = t.mock.method(process, "emitWarning", () => {});
    warnerOf({})(nasty("noise"));
    assertTame({ stdout: "", stderr: emitted.mock.calls[0].arguments[0] }, "noise");
  });

  it("keeps its tabs, line ends and scripts, and no other control character", () => {
    const plain = "a\tb\r\nc\n返金 שלום\u200f 👩\u200d💻";
    assert.equal(harmless(plain), plain);
    assert.doesNotMatch(harmless(String.fromCharCode(...Array(0x2100).keys())), DRIVES);
  });

  // A search that is quadratic in this would take most of an hour.
  it("is put on one line however many spaces it has", () => {
    const spaces = " ".repeat(2_000_000);
    assert.equal(oneLine(`a${spaces}b \n c`), `a${spaces}b c`);
  });
});
