import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { it } from "node:test";
import { verdictIn } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { editor } from "./editor.js";

it("calls nothing safe when a thread that the editor loaded comes back empty", async (t) => {
  const r = rig(t, { one: [["save", "act", "mark:acted", "await:wiped", "die"]] });
  r.books.add("old", { role: "user", text: "yesterday" });
  const e = await editor(r, 1, "--assume", "records-before-acting");
  await e.request("session/load", { sessionId: "old", cwd: "/", mcpServers: [] });
  const first = e.type("old", "one");
  await r.marked("acted");
  writeFileSync(r.books.path("old"), "");
  r.mark("wiped");
  const ended = await first;
  assert.deepEqual([r.effects(), verdictIn(ended)?.verdict], [["one"], "possibly-incorporated"]);
});
