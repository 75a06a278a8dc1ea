import assert from "node:assert/strict";
import { test } from "node:test";
import { checkCorrection, folderOf, join, newPrompt, rejoin } from "../../src/core/admission.js";
import { SESSION, submission } from "./subjects.js";

const inAda = (key, fields = {}) => submission(key, { conversation: "ada", ...fields });

test("a lone prompt never joins the conversation that is named like its key", () => {
  const lone = join(submission("ada"), null);
  for (const conversation of ["ada", lone.id]) {
    assert.notEqual(join(submission("b", { conversation }), null).id, lone.id);
  }
});

test("a key takes other content only as a correction, and the error says where it was not", () => {
  const known = newPrompt(submission("a"), 1, 0);
  checkCorrection(submission("a", { fingerprint: "other", corrects: true }), known);
  assert.throws(() => checkCorrection(submission("a", { fingerprint: "other", origin: "line 2: " }), known), {
    code: "key-conflict",
    message: /^line 2: the key a /,
  });
});

test("a conversation runs in its session's folder, else its prompt's, the option's or the current one", () => {
  const named = join(inAda("a", { cwd: "/own", defaultCwd: "/option" }), null);
  assert.equal(folderOf({ ...named, session: SESSION }, "/now"), SESSION.cwd);
  assert.equal(folderOf(named, "/now"), "/own");
  assert.equal(folderOf(join(inAda("a", { defaultCwd: "/option" }), null), "/now"), "/option");
  assert.equal(folderOf(join(inAda("a"), null), "/now"), "/now");
});

test("a later prompt cannot move its conversation to another folder", () => {
  const known = join(inAda("a", { cwd: "/one" }), null);
  assert.throws(() => join(inAda("b", { cwd: "/two" }), known), {
    code: "bad-input",
    message: /\/one.*\/two/,
  });
  assert.equal(folderOf(join(inAda("b", { defaultCwd: "/two" }), known), "/now"), "/one");
});

test("a repeat with another cwd option corrects the folder, until a prompt names it or a session exists", () => {
  const known = join(inAda("a", { defaultCwd: "/typo" }), null);
  const repeat = inAda("a", { defaultCwd: "/meant" });
  assert.equal(rejoin(repeat, known).folder.path, "/meant");
  assert.equal(rejoin(inAda("a"), known).folder.path, "/typo");
  assert.equal(rejoin(repeat, join(inAda("b", { cwd: "/typo" }), known)).folder.path, "/typo");
  assert.equal(rejoin(repeat, { ...known, session: SESSION }).folder.path, "/typo");
});
