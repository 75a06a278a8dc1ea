// How long the run takes that follows a SIGKILL in mid-turn, with a short and a long history behind that turn.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AGENT, CLI, compare, freshPath, measure, runArgs, writeInbox } from "./measure.mjs";

const CHUNKS_IN_A_TURN = 20;
const HELD = 6;

async function withTarget(hasLedger, work) {
  const agent = ["--", ...AGENT, freshPath("history.jsonl")];
  if (!hasLedger) return work(agent);
  // A socket's path has to be short.
  const folder = mkdtempSync(join(tmpdir(), "bench-"));
  const address = `unix:${join(folder, "agent.sock")}`;
  const args = [
    CLI,
    "serve",
    "--listen",
    address,
    "--db",
    freshPath("ledger.db"),
    "--format",
    "json",
    ...agent,
  ];
  const server = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "ignore"] });
  try {
    await once(server.stdout, "data");
    return await work(["--connect", address]);
  } finally {
    server.kill();
    await once(server, "close");
    rmSync(folder, { recursive: true });
  }
}

function recover(hasLedger, turns) {
  return withTarget(hasLedger, async (target) => {
    const db = freshPath("outbox.db");
    await measure(
      runArgs(
        writeInbox(turns, 1, (at) => `stream ${CHUNKS_IN_A_TURN} for order ${at}`),
        1,
        db,
        target,
      ),
    );
    const doomed = spawn(process.execPath, runArgs("-", 1, db, target), {
      stdio: ["pipe", "ignore", "ignore"],
    });
    doomed.stdin.end(`${JSON.stringify({ key: "last", conversation: "c0", prompt: `die ${doomed.pid}` })}\n`);
    await once(doomed, "close");
    const measured = await measure(
      [CLI, "run", "--db", db, "--format", "json", ...target],
      hasLedger ? 0 : HELD,
    );
    assert.equal(JSON.parse(measured.stdout).reason, hasLedger ? "acknowledged" : "replay-present");
    return measured;
  });
}

export async function recovery({ rounds, size }) {
  const rows = [];
  for (const hasLedger of [true, false]) {
    const [other, ours] = await compare(
      rounds,
      ...[10, size(1_000)].map((turns) => () => recover(hasLedger, turns)),
    );
    const what = `Recovery after ${size(1_000).toLocaleString("en")} turns against 10: ${hasLedger ? "through a ledger" : "by load and replay"}`;
    // "Does not grow", with room for the noise between two runs.
    rows.push({ what, ours, other, ratio: ours.seconds / other.seconds, ...(hasLedger && { atMost: 1.2 }) });
  }
  return rows;
}
