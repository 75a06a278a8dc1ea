import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { ownProcess, processStateOf } from "../../src/process/host.js";
import { identify } from "../../src/process/process-table.js";
import { isRunning, LINUX, startStray } from "./shell-agent.js";

function hostWith(changes: Record<number, string>): string {
  return Object.assign(ownProcess().host.split("/"), changes).join("/");
}

test("finds its own process alive, and an earlier holder of its pid gone", async () => {
  assert.equal(await processStateOf(ownProcess()), "running");
  assert.equal(await processStateOf({ ...ownProcess(), start: "1" }), "stopped");
});

test("cannot tell when a taken pid has no recorded start", async () => {
  assert.equal(await processStateOf({ ...ownProcess(), start: "" }), "unknown");
});

test("finds a process gone once it has exited", LINUX, async (t) => {
  const { root, exited } = await startStray(t, "echo");
  await exited;
  assert.equal(await processStateOf({ ...ownProcess(), ...root }), "stopped");
});

test("counts a zombie as gone", LINUX, async (t) => {
  // A stopped parent reaps nothing.
  const { root, printed } = await startStray(t, "sleep 60 & echo $!; exec sleep 60");
  const child = { ...ownProcess(), ...identify(Number(printed)) };
  assert.equal(await processStateOf(child), "running");
  process.kill(root.pid, "SIGSTOP");
  process.kill(child.pid, "SIGKILL");
  while (isRunning(child.pid)) await setImmediate();
  assert.equal(await processStateOf(child), "stopped");
});

test("cannot see a process on another machine or in another pid namespace", LINUX, async () => {
  const others: Record<number, string>[] = [
    { 0: "other-name", 2: "other-boot" },
    { 1: "other-machine", 2: "other-boot" },
    { 3: "pid:[1]" },
    { 2: "other-boot", 3: "pid:[1]" },
  ];
  for (const changes of others) {
    assert.equal(await processStateOf({ ...ownProcess(), host: hostWith(changes) }), "unknown");
  }
});

test("takes an earlier boot for gone only on a machine that can prove it is the same", LINUX, async () => {
  const [, machine, , namespace] = ownProcess().host.split("/");
  const provable = machine !== "" && namespace === "pid:[4026531836]";
  const processState = await processStateOf({ ...ownProcess(), host: hostWith({ 2: "earlier-boot" }) });
  assert.equal(processState, provable ? "stopped" : "unknown");
});
