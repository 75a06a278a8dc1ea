import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { agentsMatching, slow } from "./catalog.mjs";
import { promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

const WORDS = Array.from({ length: 50 }, (_, at) => `word${at}`);

for (const agent of agentsMatching()) {
  it(`${agent.name}: a minute of 429s in a batch of 50 ends with each prompt done once`, slow, async (t) => {
    const s = await stage(t, agent);
    // A prompt takes two requests, so the outage begins between a command and its answer.
    s.model.goDown(429, { after: 11, ms: 60_000 });
    const inbox = join(s.project, "inbox.jsonl");
    const lines = WORDS.map((key) => JSON.stringify({ key, cwd: s.project, prompt: promptFor(key) }));
    writeFileSync(inbox, lines.join("\n"));

    const { code, stderr } = await s.cli("run", inbox, "--approve-all", ...s.target);
    const refused = s.model.requests.filter(({ status }) => status === 429).length;
    t.diagnostic(`${refused} requests were refused`);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /the agent is paused[\s\S]*\n50 completed\./);
    assert.deepEqual(s.effects().sort(), [...WORDS].sort());
  });
}
