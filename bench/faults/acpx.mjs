// acpx as a client: under the fault schedule, and timed. It runs only in namespaces of its own, with a scratch HOME.

import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { shellWord } from "../../dist/base/shell-word.js";
import { acpx, install, programFoldersOf } from "../../test/agents/installs.mjs";
import { assertIsolated } from "../../test/agents/isolation.mjs";
import { callApart, obstacleToNamespaces } from "./apart.mjs";
import { promptFor, workIn } from "./clients/work.mjs";
import { start } from "./processes.mjs";

const SET_UP_TRIES = 5;

/** Installs acpx, and Node 22 if need be. Gives the reason why it cannot run here, or null. */
export function obstacleToAcpx() {
  const obstacle = obstacleToNamespaces();
  if (obstacle !== null) return `it runs only in network and pid namespaces of its own, and ${obstacle}`;
  try {
    install(acpx);
    return null;
  } catch (error) {
    return error.message;
  }
}

/** Gives `use` a function that runs the acpx command in a folder, by way of `launch`. */
async function withAcpx({ folder, agent, launch, env: extra }, use) {
  assertIsolated();
  const HOME = join(folder, "home");
  mkdirSync(HOME);
  const [bin, node] = programFoldersOf(acpx);
  const env = { ...extra, HOME, PATH: [node, "/usr/bin", "/bin"].join(delimiter) };
  const agentLine = [agent.command, ...(agent.args ?? [])].map(shellWord).join(" ");
  const flags = ["--agent", agentLine, "--approve-all", "--prompt-retries", "3", "--format", "quiet"];
  try {
    return await use((cwd, ...args) => launch([join(bin, "acpx"), ...flags, ...args], { cwd, env }));
  } finally {
    // Its sockets are not under HOME, but in a folder named after it.
    const hash = createHash("sha256").update(HOME).digest("hex").slice(0, 10);
    rmSync(`/tmp/acpx-${hash}`, { recursive: true, force: true });
  }
}

async function repeatUntilDone(run, cwd, ...args) {
  for (let tries = 1; ; tries++) {
    const { code, stderr } = await run(cwd, ...args);
    if (code === 0) return;
    if (tries === SET_UP_TRIES) throw new Error(`acpx ${args.join(" ")} failed: ${stderr}`);
  }
}

/** On a busy machine acpx can give up waiting for its daemon. The prompt has not left then, so it goes again. */
async function submit(run, cwd, text) {
  for (let tries = 1; ; tries++) {
    const result = await run(cwd, "prompt", text);
    if (!result.stderr.includes("queue owner failed to start")) return result;
    if (tries === SET_UP_TRIES) throw new Error(`the machine is too busy for acpx: ${result.stderr}`);
  }
}

/** A script that runs `acpx prompt` once for each prompt, and leaves retries and restarts to acpx. */
export function deliverWithAcpx({ folder, launch }) {
  const { agent, books, todo, finish } = workIn(folder);
  // Only makes each start cheaper. The shards share it.
  const env = { NODE_COMPILE_CACHE: join(folder, "..", "compile-cache") };
  return withAcpx({ folder, agent, launch, env }, async (run) => {
    for (const [at, { key, cwd }] of todo.entries()) {
      if (todo[at - 1]?.cwd !== cwd) await repeatUntilDone(run, cwd, "sessions", "ensure");
      const { code, stdout, stderr } = await submit(run, cwd, promptFor(key));
      if (code !== 0) books.add("warnings", { key, code, stderr });
      finish(key, stdout);
      if (todo[at + 1]?.cwd !== cwd) await repeatUntilDone(run, cwd, "sessions", "close");
    }
  });
}

/** The part of `timeAcpx` that runs in the namespaces. */
export function timeTurns({ folder, agent, turns }) {
  const launch = (command, options) => start(command, options).done;
  return withAcpx({ folder, agent, launch }, async (run) => {
    await repeatUntilDone(run, folder, "sessions", "ensure");
    const times = [];
    for (let turn = 0; turn <= turns; turn++) {
      const began = performance.now();
      const { code, stderr } = await submit(run, folder, `turn ${turn}`);
      if (code !== 0) throw new Error(`turn ${turn} failed: ${stderr}`);
      times.push(performance.now() - began);
    }
    await run(folder, "sessions", "close");
    return times;
  });
}

/**
 * The wall time of `acpx prompt`, over `turns` turns in one session with `agent`, a `{command, args}` whose paths
 * are absolute. One more turn goes first and is given apart, since it starts acpx's daemon and the agent.
 * Gives `{turns, msPerTurn, medianMs, firstTurnMs}`, or `{skipped}` with the reason.
 */
export async function timeAcpx({ agent, turns }) {
  const skipped = obstacleToAcpx();
  if (skipped !== null) return { skipped };
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "acp-retry-acpx-")));
  try {
    const [firstTurnMs, ...times] = await callApart("./acpx.mjs", "timeTurns", { folder, agent, turns });
    const msPerTurn = times.reduce((sum, ms) => sum + ms, 0) / turns;
    return { turns, msPerTurn, medianMs: times.sort((a, b) => a - b)[turns >> 1], firstTurnMs };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
