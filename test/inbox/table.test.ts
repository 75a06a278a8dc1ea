import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stringify } from "csv-stringify/sync";
import fc from "fast-check";
import type { Reading } from "../../src/inbox/read.js";
import { firstError, outline, read } from "./reading.js";

const TICKETS = { key: "{id}", prompt: "Fix {Ticket title}", name: "tickets.csv" };
const ROWS = [
  ["id", "Ticket title", "owner"],
  ["007", 'the 5" disk, and; more', "Zoë"],
  ["1e3", "two\nlines €", ""],
];
const WANTED = [
  ["007", 'Fix the 5" disk, and; more'],
  ["1e3", "Fix two\nlines €"],
];
const clean = stringify(ROWS);

/** Each entry's key and text. Anything else fails the test. */
async function promptsIn(inbox: string | Uint8Array, reading: Reading = TICKETS, sizes?: number[]) {
  return (await read(inbox, sizes, reading)).map((item) => {
    assert.ok(item.type === "entry", JSON.stringify(item));
    return [item.entry.key, (item.entry.content[0] as { text: string }).text];
  });
}

describe("a table", () => {
  for (const [form, bytes] of Object.entries({
    commas: clean,
    semicolons: stringify(ROWS, { delimiter: ";" }),
    tabs: stringify(ROWS, { delimiter: "\t" }),
    bars: stringify(ROWS, { delimiter: "|" }),
    "every cell quoted": stringify(ROWS, { quoted: true }),
    "a space after each comma": stringify(ROWS, { delimiter: ", ", quoted_match: /,/ }),
    "a byte-order mark and CRLF": `\uFEFF${clean.replaceAll("\n", "\r\n")}`,
    "CR alone, and none at the end": clean.trimEnd().replaceAll("\n", "\r"),
    "UTF-16": Buffer.from(`\uFEFF${stringify(ROWS, { delimiter: "\t" })}`, "utf16le"),
    "Excel's sep line": `sep=;\n${stringify(ROWS, { delimiter: ";" })}`,
    "a title above the header": `Open tickets, by id,,\nid\n,,\n\n${clean}`,
    "empty rows and columns": stringify(
      [[], ROWS[0], ["", ""], ...ROWS.slice(1), []].map((row) => ["", ...(row ?? []), ""]),
    ),
    "a header in other case, on two lines": clean.replace("id,Ticket title", 'ID,"Ticket\ntitle"'),
    "a header that is repeated": stringify([ROWS[0], ROWS[1], ROWS[0], ROWS[2]]),
    "its last empty cell left out": clean.replace(/,\n$/, "\n"),
  })) {
    it(`gives the same prompts with ${form}`, async () => {
      assert.deepEqual(await promptsIn(bytes), WANTED);
      assert.deepEqual(await promptsIn(bytes, { ...TICKETS, name: "" }, [1]), WANTED);
    });
  }

  it("needs no template for columns named key and prompt", async () => {
    const [item] = await read("Key;Conversation;Prompt\na;ada;Go, {now}\n");
    const content = [{ type: "text", text: "Go, {now}" }];
    assert.deepEqual(item, {
      type: "entry",
      line: 2,
      entry: { key: "a", conversation: "ada", cwd: null, content },
    });
  });

  it("takes a comma as text where there is one column", async () => {
    const reading = { key: "{task}", prompt: "{task}" };
    assert.deepEqual(await promptsIn("task\nthis, then that\n", reading), [
      ["this, then that", "this, then that"],
    ]);
  });

  it("is read in an old code page only when that is named", async () => {
    const bytes = Buffer.from("id,Ticket title\n1,\x93caf\xe9\x94 for 5 \x80\n", "latin1");
    assert.match(firstError(await read(bytes, undefined, TICKETS)), /option encoding, such as windows-1252/);
    assert.deepEqual(await promptsIn(bytes, { ...TICKETS, encoding: "windows-1252" }), [
      ["1", "Fix “café” for 5 €"],
    ]);
    await assert.rejects(read(bytes, undefined, { encoding: "ansi" }), /"ansi" is unknown/);
  });

  for (const [fault, text, line, message] of [
    ["a workbook", "PK\x03\x04\x14\0", 1, /Export the sheet as CSV/],
    [
      "an unknown column",
      "Report\nid,Title,owner\n1,x,y",
      2,
      /uses \{Ticket title\}.*"id", "Title", "owner"/,
    ],
    ["a column named twice", "id,Ticket title,id\n1,x,2", 1, /2 columns are named "id"/],
    ["a comma that is not quoted", "id,Ticket title\n1,this, not that", 2, /has 3 cells, and the header 2/],
    [
      "a line break that is not quoted",
      "id,Ticket title\nnot that",
      2,
      /ends before the column "Ticket title"/,
    ],
    ["a quote that is never closed", 'id,Ticket title\n\n1,"open\n2,next', 3, /never closed/],
    ["a quote that swallows a row", 'id,Ticket title\n1,"open\n2,say "hi"', 2, /after its closing quote/],
    ["a footer", "id,Ticket title\nTotal,", 2, /\{Ticket title\}, which is empty/],
    ["a row without a key", "id,Ticket title\n,x", 2, /\{id\}, which is empty/],
  ] as const) {
    it(`names the line and the cause for ${fault}`, async () => {
      const items = await read(text, undefined, TICKETS);
      assert.deepEqual(outline(items), [`${line} error`]);
      assert.match(firstError(items), message);
    });
  }

  it("lists its columns if none is named key", async () => {
    assert.match(
      firstError(await read("act,prompt\nChef,Cook\n")),
      /no column is named "key".*"act", "prompt"/,
    );
  });

  it("gives back any cells, in chunks of any size", async () => {
    const cell = fc.string({ unit: fc.constantFrom(...'a é,;\t|"\n{}=') }).map((text) => `<${text}>`);
    const inputs = fc.tuple(fc.array(cell), fc.constantFrom(",", ";", "\t"), fc.integer({ min: 1, max: 40 }));
    await fc.assert(
      fc.asyncProperty(inputs, async ([cells, delimiter, size]) => {
        const rows = cells.map((text, at) => [`k${at}`, text]);
        assert.deepEqual(
          await promptsIn(stringify([["key", "prompt"], ...rows], { delimiter }), {}, [size]),
          rows,
        );
      }),
      { seed: 1, numRuns: 100 },
    );
  });
});

describe("a template", () => {
  const ROW = `{"id": 12345678901234567890, "v": 1.10, "a": {"b": ["x", {"c": "{id}"}]}, "a.b": "dotted", "none": null, "Key": "J-1", "conversation_id": "c"}`;
  const fill = async (prompt: string) => (await promptsIn(ROW, { key: "t-{id}", prompt }))[0];

  it("keeps a number's digits, follows paths, and never expands a value", async () => {
    assert.deepEqual(await fill("{v} {a.b} {A.b.0} {a.b.1.c} [{none.deeper}] {Key}"), [
      "t-12345678901234567890",
      "1.10 dotted x {id} [] J-1",
    ]);
  });

  it("leaves JSON and code alone, and takes a doubled brace as one", async () => {
    const [, text] = (await fill('{"x": {"y": {v}}} if (a) { b(); } {{v}} {{{v}}} {}')) ?? [];
    assert.equal(text, '{"x": {"y": 1.10}} if (a) { b(); } {v} {1.10} {}');
  });

  it("lists the known fields for an unknown one, also one that every object inherits", async () => {
    const items = await read(ROW, undefined, { key: "{id}", prompt: "{constructor}" });
    assert.match(firstError(items), /uses \{constructor\}.*"id", "v", "a.b", /);
  });

  it("refuses doubled braces that are the only sign of a field", async () => {
    const items = await read(ROW, undefined, { key: "{id}", prompt: "Upgrade to {{ v }}" });
    assert.match(firstError(items), /write \{v\}, in single braces/);
  });

  it("makes no folder or conversation out of half a name", async () => {
    const row = '{"key": "a", "prompt": "Go", "repo": ""}';
    assert.match(firstError(await read(row, undefined, { cwd: "repos/{repo}" })), /\{repo\}, which is empty/);
    assert.match(
      firstError(await read(row, undefined, { conversation: "c-{repo}" })),
      /\{repo\}, which is empty/,
    );
    const item = (await read(row, undefined, { conversation: "{repo}" })).at(-1);
    assert.equal(item?.type === "entry" && item.entry.conversation, null);
  });
});
