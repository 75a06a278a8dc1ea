import assert from "node:assert/strict";
import { test } from "node:test";
import { type InboxEntry, parseEntry } from "../../src/inbox/entry.js";

const GOOD = { key: "a", prompt: "Go" };

function parse(fields: object): InboxEntry {
  return parseEntry({ ...GOOD, ...fields }, assert.fail);
}

function refuses(fields: object, message: RegExp): void {
  assert.throws(() => parse(fields), { name: "AcpRetryError", code: "bad-input", message });
}

function blockWith(extra: unknown): object {
  return { prompt: [{ type: "text", text: "Go", _meta: { extra } }] };
}

test("turns text into one block, untouched, whatever the case of the field names", () => {
  assert.deepEqual(
    parseEntry({ " KEY ": "a", Conversation: "c", CWD: "x", Prompt: " Go\r\n" }, assert.fail),
    {
      key: "a",
      conversation: "c",
      cwd: "x",
      content: [{ type: "text", text: " Go\r\n" }],
    },
  );
});

test("reads null, undefined and empty text as no conversation and no folder", () => {
  for (const none of [null, undefined, ""])
    assert.deepEqual(parse({ conversation: none, cwd: none }), parse({}));
});

test("refuses what is not an object, and names the fields found in place of a missing one", () => {
  for (const value of [null, "Go", 1, [GOOD]]) {
    assert.throws(() => parseEntry(value, assert.fail), /must be an object/);
  }
  refuses({ key: undefined, id: 1 }, /"key" is missing \(found "id"\)/);
  refuses({ prompt: undefined }, /"prompt" is missing/);
});

test("refuses one field under two spellings", () => {
  refuses({ Key: "b" }, /"key" appears twice/);
});

test("names the right spelling of a near miss", () => {
  const slips = {
    conversation: ["converstion", "conversation_id", "conversationId", "Conversation ID", "conv_id"],
    prompt: ["promt", "prompts", "promtp"],
    key: ["kye", "keys", "_key"],
    cwd: ["cdw", "cwdd"],
  };
  for (const [field, names] of Object.entries(slips)) {
    for (const name of names) refuses({ [name]: "x" }, new RegExp(`did you mean "${field}"`));
  }
});

test("keeps an unrelated field as meta, however short", () => {
  for (const name of ["id", "day", "cmd", "note", "project", "prompt_version", "", "返金"]) {
    const { meta } = parseEntry({ ...GOOD, [name]: new Date(0) }, assert.fail);
    assert.deepEqual(meta, { [name]: "1970-01-01T00:00:00.000Z" });
  }
});

test("takes exact integers as names, and no other number", () => {
  assert.equal(parse({ key: 0 }).key, "0");
  assert.equal(parse({ conversation: 2n ** 64n }).conversation, "18446744073709551616");
  refuses({ key: 2 ** 53 }, /too large to be exact/);
  for (const key of [1.5, Number.NaN, true, {}]) refuses({ key }, /must be text or an integer/);
});

test("refuses a name that could be taken for another", () => {
  for (const field of ["key", "conversation"]) {
    refuses({ [field]: "a\u00a0" }, /white space/);
    refuses({ [field]: "a\nb" }, /control character/);
    refuses({ [field]: "a\ud800" }, /lone surrogate/);
    refuses({ [field]: "a".repeat(1025) }, /over 1024/);
  }
  refuses({ key: "" }, /"key" is empty/);
  assert.equal(parse({ key: "😀".repeat(512) }).key.length, 1024);
});

test("explains a Windows path whose backslash became a tab", () => {
  refuses({ cwd: "C:\temp" }, /backslash twice/);
});

test("keeps each kind of block with its other fields, in an array or alone", () => {
  const prompt = [
    { type: "text", text: "Go", annotations: { priority: 1 } },
    { type: "image", data: "AA==", mimeType: "image/png", future: [null] },
    { type: "audio", data: "AA==", mimeType: "audio/wav" },
    { type: "resource_link", name: "a", uri: "file:///a" },
    { type: "resource", resource: { uri: "file:///a", text: "" } },
    { type: "resource", resource: { uri: "file:///a", blob: "AA==" } },
  ];
  assert.deepEqual(parse({ prompt }).content, prompt);
  for (const block of prompt) assert.deepEqual(parse({ prompt: block }).content, [block]);
});

test("names the block and the field that is wrong", () => {
  refuses(
    {
      prompt: [
        { type: "text", text: "Go" },
        { type: "image", data: "" },
      ],
    },
    /block 2.*"mimeType"/,
  );
  refuses({ prompt: { type: "video" } }, /"type" must be text, image/);
  refuses({ prompt: { type: "resource", resource: { uri: "a" } } }, /needs "text" or "blob"/);
  refuses({ prompt: ["Go"] }, /block 1.*must be an object/);
  refuses({ prompt: 7 }, /not a number/);
});

test("refuses an empty prompt in any form", () => {
  for (const prompt of ["", " \n", null, [], [{ type: "text", text: " " }]]) refuses({ prompt }, /is empty/);
});

test("is not affected by what the caller changes later", () => {
  const tags = ["x"];
  const entry = parse(blockWith(tags));
  tags.push("y");
  assert.deepEqual(entry, parse(blockWith(["x"])));
});

test("refuses values that JSON would change, but drops an undefined field", () => {
  for (const value of [
    Number.NaN,
    1n,
    new Map(),
    new Date(),
    Buffer.alloc(1),
    Symbol(),
    parse,
    [undefined],
  ]) {
    refuses(blockWith(value), /JSON cannot carry/);
  }
  assert.deepEqual(parse(blockWith(undefined)).content[0]?._meta, {});
});

test("refuses a prompt that contains itself", () => {
  const loop: unknown[] = [];
  loop.push(loop);
  refuses(blockWith(loop), /64 levels/);
});

test("measures a prompt in bytes of JSON, and says why it is too large", () => {
  refuses({ prompt: "é".repeat(16 * 1024 * 1024) }, /over 31 MiB.*closes the connection/);
  refuses({ prompt: "\u0001".repeat(5.5 * 1024 * 1024) }, /over 31 MiB/);
});

test("reads a priority and a time to run, and refuses one that could be misread", () => {
  assert.equal(parse({ priority: "-07" }).priority, -7);
  for (const priority of [1.5, 1e10, true]) refuses({ priority }, /"priority" must be a whole number/);
  const at = Date.UTC(2030, 0, 31, 22);
  for (const runAt of [
    new Date(at),
    "2030-01-31T22:00Z",
    "2030-01-31 23:00:00+01",
    "2030-01-31T17:00:00.000-0500",
  ])
    assert.equal(parse({ run_at: runAt }).runAt, at);
  assert.equal(parse({ runAt: "2030-01-31" }).runAt, new Date(2030, 0, 31).getTime());
  for (const runAt of ["01/02/2030", "2030-02-30", "2030-01-31T25:00", "tonight", at, new Date(Number.NaN)])
    refuses({ runAt }, /"runAt" must be a time in ISO 8601/);
});

test("joins other fields and an object named meta, within a limit", () => {
  assert.deepEqual(parse({ team: "a", meta: { id: 2n ** 64n } }).meta, {
    team: "a",
    id: "18446744073709551616",
  });
  refuses({ log: "x".repeat(300_000) }, /over 256 KiB/);
});
