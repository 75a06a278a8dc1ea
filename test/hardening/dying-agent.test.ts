import assert from "node:assert/strict";
import { test } from "node:test";
import { withLedger } from "../../src/index.js";
import { meta } from "../rig/raw-client.js";
import { assertHas, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { endOf, pair } from "./ends.js";

test("a server starts another agent when one dies as it opens a session", async (t) => {
  const r = rig(t, { "session/new": [["die"]] });
  const { address } = await serve(r);
  const { records } = await r.cli("run", r.inbox(prompts("a1")), "--format", "json", "--connect", address);
  assertHas(records().a1, { state: "completed", attempts: 1 });
  assert.deepEqual([r.starts(), r.effects()], [2, ["a1"]]);
});

test("withLedger answers its client, and hangs up, when the agent closes as it opens a session", async (t) => {
  const [near, far] = pair();
  const agent = endOf(withLedger(far, { db: rig(t).books.path("ledger.db") }), () => agent.close());
  const client = endOf(near);
  const { error } = await client.request(1, "session/new", { cwd: "/", ...meta({ key: "k" }) });
  assert.match(error.message, /The agent ended before it answered/);
  await client.ended;
});
