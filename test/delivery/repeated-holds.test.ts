import assert from "node:assert/strict";
import { mkdirSync, rmdirSync } from "node:fs";
import { it } from "node:test";
import { rig, until } from "../rig/rig.js";

it("tells onHeld of each hold of a follow-up that cannot be sent", async (t) => {
  const r = rig(t, { a1: [["save", "act", "say", "end:max_tokens"]] });
  const cwd = r.books.path("work");
  mkdirSync(cwd);
  let told = 0;
  const outbox = await r.open({
    db: ":memory:",
    async onHeld({ key }) {
      if (++told === 1) rmdirSync(cwd);
      if (told < 4) await outbox.resolve(key, "continue");
    },
  });
  await outbox.send({ key: "a1", prompt: "a1", cwd });
  await until("the fourth hold", () => told === 4);
  assert.deepEqual(r.sent(), ["a1"]);
});
