import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { spawnLink } from "../../src/process/child.js";
import { newProcessRecord } from "../../src/process/process-tree.js";
import { frame, HURRY, IDLE, Recorder } from "./recorder.js";
import { isRunning, LINUX, scratchFolder, startAgent } from "./shell-agent.js";

test("carries frames both ways, and goes down once, before a clean stop resolves", LINUX, async (t) => {
  const { link, heard, pid } = startAgent(t, "echo welcome; exec cat");
  assert.ok(isRunning(pid), "the trace names the top process as soon as the link exists");
  assert.equal(link.send(frame("ping")), true);
  await heard.heard("ping");
  assert.deepEqual([link.open, link.inputClosed], [true, false]);

  const stopping = link.stop(IDLE);
  assert.equal(link.stop(HURRY), stopping);
  assert.equal(await stopping, "stopped");
  assert.deepEqual(heard.noises, ["welcome"]);
  assert.deepEqual(heard.order, ["ping", "down"]);
  assert.deepEqual([link.open, link.inputClosed, link.send(frame("late"))], [false, true, false]);
});

test("adds the given variables and the mark to our own environment", LINUX, async () => {
  const heard = new Recorder();
  const processRecord = newProcessRecord();
  const link = spawnLink(
    { command: "env", args: [], env: { ONE: "1", HOME: undefined } },
    processRecord,
    heard,
    () => {},
  );
  await heard.ended();
  await link.stop(IDLE);
  assert.ok(
    heard.noises.includes("ONE=1") && heard.noises.includes(`ACP_RETRY_AGENT_${processRecord.processTag}=1`),
  );
  assert.ok(heard.noises.some((line) => line.startsWith("PATH=")));
  assert.ok(!heard.noises.some((line) => line.startsWith("HOME=")));
});

test("reports a command that cannot start, by name, and never throws", LINUX, async (t) => {
  const plainFile = join(scratchFolder(t), "agent");
  writeFileSync(plainFile, "");
  for (const command of ["acp-retry-no-such-agent", plainFile, join(plainFile, "below"), ""]) {
    const heard = new Recorder();
    const link = spawnLink({ command, args: [], env: {} }, newProcessRecord(), heard, () =>
      assert.fail("traced"),
    );
    assert.deepEqual([link.open, link.send(frame("a")), heard.ends.length], [false, false, 0]);
    assert.equal(await link.stop(IDLE), "stopped");
    assert.equal(heard.ends[0]?.cause, "start-failed");
    assert.ok(heard.ends[0]?.detail.includes(`"${command}"`));
  }
});

test("delivers all that an agent wrote before it reports the exit", LINUX, async (t) => {
  const script = `for n in $(seq 3000); do say n; done; printf '{"jsonrpc":"2.0","method":"last"}'; exit 3`;
  const { heard } = startAgent(t, script);
  assert.deepEqual(await heard.ended(), { cause: "agent-exited", detail: "the agent exited (code 3)" });
  assert.deepEqual(heard.order.slice(2999), ["n", "last", "down"]);
});

test("keeps the last lines of stderr, however much there was", LINUX, async (t) => {
  const { link, heard } = startAgent(t, "seq 200000 >&2; exit 1");
  await heard.ended();
  await link.stop(IDLE);
  assert.deepEqual(
    link.stderrTail(),
    Array.from({ length: 20 }, (_, index) => String(199_981 + index)),
  );
});

test("refuses to write to an agent that is dead before Node has noticed", LINUX, async (t) => {
  const { link, heard, pid } = startAgent(t, "say ready; exec cat");
  await heard.heard("ready");
  process.kill(pid, "SIGKILL");
  while (isRunning(pid)) {
    // Yielding to the event loop would let the exit event in.
  }
  assert.deepEqual([link.send(frame("prompt")), link.open, heard.ends.length], [false, false, 0]);
  assert.deepEqual(await heard.ended(), { cause: "agent-exited", detail: "the agent exited (SIGKILL)" });
});

test("reports a closed link when a live agent closes its output", LINUX, async (t) => {
  const { link, heard, pid } = startAgent(t, "exec sleep 60 >&-");
  assert.equal((await heard.ended()).cause, "link-closed");
  assert.deepEqual([link.open, isRunning(pid)], [false, true]);
});

test("counts a write that fails as sent, and then reports a closed link", LINUX, async (t) => {
  const { link, heard } = startAgent(t, "exec <&-; say ready; exec sleep 60");
  await heard.heard("ready");
  assert.deepEqual([link.send(frame("prompt")), heard.ends.length], [true, 0]);
  assert.equal((await heard.ended()).cause, "link-closed");
  assert.equal(link.send(frame("next")), false);
});

test("goes down as too large on an endless line, and can still be stopped", LINUX, async (t) => {
  const { link, heard } = startAgent(t, "exec cat /dev/zero");
  assert.equal((await heard.ended()).cause, "too-large");
  assert.equal(link.open, false);
  assert.equal(await link.stop(HURRY), "stopped");
  assert.equal(heard.ends.length, 1);
});

test("leaves the input of a killed launcher's agent open until stop closes it", LINUX, async (t) => {
  const agent = startAgent(t, "exec 3<&0; (cat <&3; say input-ended) & say worker $!; wait");
  const worker = await agent.recordProcesses("worker");
  process.kill(agent.pid, "SIGKILL");
  assert.equal((await agent.heard.ended()).detail, "the agent exited (SIGKILL)");
  assert.deepEqual([isRunning(worker), agent.link.inputClosed], [true, false]);

  const closedWhenHeard = agent.heard.heard("input-ended").then(() => agent.link.inputClosed);
  assert.equal(await agent.link.stop(IDLE), "stopped");
  assert.deepEqual(agent.heard.order, ["worker", "down", "input-ended"]);
  assert.equal(await closedWhenHeard, true);
});
