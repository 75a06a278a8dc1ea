// Prints what the hooks and the keeper add to one shell command. Usage: node --import tsx test/witness/cost.ts
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "./client.js";

const TURNS = 15;
const CALLS = 10;
const BARE = { env: { HOOKS: "off" }, wrapper: ["env", "-u", "CLAUDE_CODE_SHELL_PREFIX"] };

const cwd = mkdtempSync(join(tmpdir(), "acp-retry-cost-"));
for (const [name, options] of Object.entries({ bare: BARE, witnessed: {} })) {
  const client = await connect(cwd, options);
  const times = [];
  for (let turn = 0; turn < TURNS; turn++) {
    const start = performance.now();
    await client.prompt(...Array(CALLS).fill({ command: "true" }));
    times.push((performance.now() - start) / CALLS);
  }
  await client.end();
  const median = times.sort((a, b) => a - b)[Math.floor(TURNS / 2)];
  console.log(`${name}: ${median.toFixed(1)} ms a call (median of ${TURNS} turns of ${CALLS} calls)`);
}
rmSync(cwd, { recursive: true });
