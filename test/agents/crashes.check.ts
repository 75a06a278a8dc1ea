import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { commandFor } from "./mock-model.js";
import { childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

/** Leaves the turn "one" open after its command ran, with "two" queued behind it. */
async function runToTheEffect(s) {
  s.model.stallAfter("one");
  const run = s.startRun(["one", "two"]);
  await run.stalled();
  assert.deepEqual(s.effects(), ["one"]);
  return { run, asked: s.model.requests.length };
}

function assertHeld(s, { code, stderr, one, two }, cause) {
  assert.equal(code, 6, stderr);
  assertHas(one, { state: "interrupted", verdict: "incorporated", cause, attempts: 1 });
  assertHas(two, { state: "queued", blockedBy: "one", attempts: 0 });
  assert.deepEqual(s.effects(), ["one"]);
  assert.deepEqual(s.alive(), []);
}

for (const agent of agentsMatching()) {
  describe(`${agent.name} ${agent.version}: a SIGKILL after the command ran`, () => {
    it("of the agent: holds the prompt, explains it, and sends nothing on a rerun", slow, async (t) => {
      const s = await stage(t, agent, { witness: false });
      const { run, asked } = await runToTheEffect(s);
      // Only the top process. Its children are the product's to stop.
      signal(childrenOf(run.child.pid), "SIGKILL");
      assertHeld(s, await run.done, "agent-exited");

      const { stdout } = await s.cli("show", "one");
      assert.match(stdout, /one is held: the agent exited \(SIGKILL\)/);
      // The model can get the command's result before we do.
      assert.match(stdout, new RegExp(`It (ran|may have run): .*${commandFor("one")}`));
      assert.match(stdout, /Next: acp-retry resolve one .*--done/);

      assertHeld(s, await s.run(["one", "two"]), "agent-exited");
      assert.equal(s.model.requests.length, asked);
    });

    it("of the run: the next run stops the orphan, and holds the prompt", slow, async (t) => {
      const s = await stage(t, agent, { witness: false });
      const { run, asked } = await runToTheEffect(s);
      // An agent may exit by itself when its stdin closes. Frozen, it is gone only if the next run ends it.
      const orphans = s.alive().filter((pid) => pid !== run.child.pid);
      signal(orphans, "SIGSTOP");
      run.child.kill("SIGKILL");
      await run.done;
      assert.ok(
        orphans.some((pid) => s.alive().includes(pid)),
        "the agent outlives the run",
      );

      assertHeld(s, await s.run(["one", "two"]), "client-crashed");
      assert.equal(s.model.requests.length, asked);
    });
  });
}
