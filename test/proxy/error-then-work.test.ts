import assert from "node:assert/strict";
import { it } from "node:test";
import { stopReasonOf } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { editor } from "./editor.js";

it("stops an agent that answered with an error, and may yet act, before a follow-up goes", async (t) => {
  const r = rig(t, { one: [["save", "keep", "error:-32603"]] });
  const e = await editor(r, 1, "--on-interrupted", "continue");
  assert.equal(stopReasonOf(await e.type(await e.newSession(), "one")), "end_turn");
  assert.deepEqual(r.effects(), ["one"]);
});

it("stops such an agent before it asks the editor whether to continue", async (t) => {
  const r = rig(t, { one: [["save", "keep", "error:-32603"]] });
  const e = await editor(r, 1, "--on-interrupted", "ask");
  const ended = e.type(await e.newSession(), "one");
  const question = await e.question();
  assert.ok(!r.alive().includes(r.books.lines("pids")[0]));
  e.choose(question, "continue");
  assert.equal(stopReasonOf(await ended), "end_turn");
  assert.deepEqual(r.effects(), ["one"]);
});
