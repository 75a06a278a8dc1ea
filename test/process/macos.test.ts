// What macOS shows of its processes and of itself, given as text, since no test runs there.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parsePsLine } from "../../src/process/command-tables.js";
import { isOwnHost, stateElsewhere } from "../../src/process/host.js";
import { straysAmong } from "../../src/process/membership.js";
import { stopTree } from "../../src/process/stop-order.js";
import { HURRY } from "./recorder.js";

const TURN_BEGAN = Date.parse("2026-03-02T10:00:00Z");

/** The state of an agent that is dead, while this one process, with no parent, is in the list. */
function stateBeside(command: string, started = "10:00:05") {
  const rows = [parsePsLine(`  900     1   900 Ss   Mon Mar  2 ${started} 2026 ${command}`)];
  const strays = straysAmong(rows, new Set([process.pid]), TURN_BEGAN - 60_000, []);
  const look = async () => ({ members: [], doubtful: [], strays });
  return stopTree({ root: undefined, look, signal: () => [] }, null, { ...HURRY, busySince: TURN_BEGAN });
}

test("a young orphan whose environment is hidden makes the agent's state unknown", async () => {
  assert.equal(await stateBeside("/bin/zsh -c ./deploy"), "unknown");
  assert.equal(await stateBeside("sleep 30"), "unknown");
});

test("a system service, an older process and one that shows no tag do not", async () => {
  assert.equal(await stateBeside("/System/Library/Frameworks/mdworker_shared -s mdworker"), "stopped");
  assert.equal(await stateBeside("/bin/zsh -c ./backup", "09:59:30"), "stopped");
  assert.equal(await stateBeside("node other.js HOME=/Users/ada PATH=/bin"), "stopped");
});

test("a Mac knows itself under a new name, and takes no copy of itself for gone", (t) => {
  const { platform } = process;
  Object.defineProperty(process, "platform", { value: "darwin" });
  t.after(() => Object.defineProperty(process, "platform", { value: platform }));
  const isOwn = (other: string): boolean => isOwnHost(other, "office/mac/boot");
  assert.deepEqual(["home/mac/boot", "office/mac/earlier", "office/mac"].map(isOwn), [true, true, true]);
  for (const other of ["copy/mac/other-boot", "home/mac", "office/other-mac/boot"]) {
    assert.equal(isOwn(other), false, other);
    assert.equal(stateElsewhere(other), "unknown");
  }
});
