// Claude's shell stays in the folder of its last `cd`, and a new process starts in the project's again.
import assert from "node:assert/strict";
import { join } from "node:path";
import { it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, EFFECTS } from "./mock-model.js";
import { childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

const command = (text) => ({ type: "command", text });

for (const agent of agentsMatching().filter(({ name }) => name.startsWith("claude"))) {
  it(`${agent.name}: a command that ran after a cd does not run again in a follow-up`, slow, async (t) => {
    const s = await stage(t, agent, { asks: false });
    const record = `echo one >> ${join(s.project, EFFECTS)}`;
    s.model.script("one", command("mkdir sub && cd sub"), command(record));
    s.model.stallAfter("one");
    s.model.script("one", command(record), command(`cd sub && ${record}`));
    const run = s.startRun(["one"]);
    await run.stalled();
    signal([-childrenOf(run.child.pid)[0]], "SIGKILL");
    const { one, stderr } = await run.done;
    assert.deepEqual(s.effects(), ["one"], stderr);
    assertHas(one, { state: "completed", attempts: 2 });
    assert.ok(one.text.endsWith(answerFor("one")), one.text);
  });
}
