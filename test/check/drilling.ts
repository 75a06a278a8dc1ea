// Runs `check` on the agent beside this file, and sees that nothing is left behind.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { rig } from "../rig/rig.js";

const AGENT = fileURLToPath(new URL("agent.mjs", import.meta.url));

export function drilling(t, ...flaws) {
  const r = rig(t);
  const tmp = r.books.path("tmp");
  mkdirSync(tmp);
  r.target = ["--", process.execPath, AGENT, r.folder, ...flaws];
  const start = (...args) => r.start(["check", ...args], { env: { TMPDIR: tmp } });
  const assertTidy = () =>
    assert.deepEqual({ alive: r.alive(), left: readdirSync(tmp) }, { alive: [], left: [] });

  async function reportOf({ done }) {
    const { code, stderr, lines } = await done;
    assert.equal(lines().length, 1, stderr);
    const [report] = lines();
    const drills = Object.fromEntries(report.drills.map((drill) => [drill.name, drill]));
    const named = (outcome) =>
      report.drills.filter((drill) => drill.outcome === outcome).map(({ name }) => name);
    return { ...report, code, stderr, drills, named };
  }

  async function check(...flags) {
    const report = await reportOf(start("--format", "json", ...flags, ...r.target));
    assertTidy();
    assert.doesNotMatch(report.stderr, /may still be running/);
    return report;
  }
  return { r, start, reportOf, check, assertTidy };
}
