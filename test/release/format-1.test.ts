// The files in format-1/ were written by the first release. Never make them anew: every later one must open them.
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, it } from "node:test";
import { rawClient, stdioOf, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";

const stored = (name) => new URL(`format-1/${name}`, import.meta.url);
const RECORDS = JSON.parse(readFileSync(stored("records.json"), "utf8"));

function withOutbox(t) {
  const r = rig(t);
  mkdirSync(dirname(r.db));
  copyFileSync(stored("outbox.db"), r.db);
  return r;
}

describe("format 1", { concurrency: 2 }, () => {
  it("an outbox gives its records, prompts and journal", async (t) => {
    const r = withOutbox(t);
    const records = await (await r.open({ agent: undefined })).list();
    assert.equal(records.length, RECORDS.length);
    for (const [at, record] of records.entries()) assertHas(record, RECORDS[at]);
    const [held] = (await r.cli("show", "held", "--format", "json")).lines();
    assert.deepEqual(held.prompt, [{ type: "text", text: "held" }]);
    assertHas(held.actions[0], { title: "run held", granted: true });
    assert.match(
      (await r.cli("status")).stdout,
      /^2 completed, 1 queued, 1 interrupted, 1 cancelled, 1 rejected\./,
    );
  });

  it("an outbox knows its keys, also a pruned one, and delivers what was open", async (t) => {
    const r = withOutbox(t);
    await r.cli("resolve", "held", "--done");
    const inbox = RECORDS.map(({ key, conversation }) => ({ key, conversation, prompt: key }));
    assert.equal((await r.run(inbox, "--retarget", "--on-session-lost", "new")).blocked.state, "completed");
    assert.deepEqual(r.effects(), ["blocked"]);
    assert.equal((await r.run([{ key: "pruned", prompt: "other" }])).code, 2);
  });

  it("a ledger keeps its id and its states, and replays a turn without running it", async (t) => {
    const r = rig(t, { ledger: { retain: "36500d" } });
    copyFileSync(stored("ledger.db"), r.books.path("ledger.db"));
    const client = await rawClient(stdioOf(r));
    assert.equal(
      client.greeting.agentCapabilities._meta["acp-retry"].ledgerId,
      "531fa403afd6355283cdc517ac750f8b",
    );
    assert.equal(await client.status("session-4", "b6d50e6f-773a-46e6-91ac-72703298d935"), "interrupted");
    const repeat = { _meta: { "acp-retry": { key: "51936898-455b-418a-a309-31df66b4e011", attempt: 1 } } };
    assert.equal(stopReasonOf(await client.prompt("session-2", "completed", repeat)), "end_turn");
    assert.deepEqual([client.text(), r.sent()], ["Done: completed ✓", []]);
  });
});
