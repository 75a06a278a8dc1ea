import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { newProcessRecord, stopOrphan, tagVariable } from "../../src/process/process-tree.js";
import { frame, HURRY, IDLE } from "./recorder.js";
import { isRunning, killAfter, LINUX, scratchFolder, startAgent, startStray } from "./shell-agent.js";

describe("stopping a linked agent", { ...LINUX, concurrency: true }, () => {
  test("stops a command that has no mark, left the session and outlived its parent", async (t) => {
    const script = "setsid sleep 60 >/dev/null 2>&1 & say command $!; read line";
    const agent = startAgent(t, script, ["env", "-i"]);
    const command = await agent.recordProcesses("command");
    agent.link.send(frame("exit"));
    await agent.heard.ended();
    assert.ok(isRunning(command));
    assert.equal(await agent.link.stop(IDLE), "stopped");
    assert.ok(!isRunning(command));
  });

  test("stops an unmarked child by its session, though its parent died at once", async (t) => {
    const { link, heard } = startAgent(t, "sleep 60 & say command $!", ["env", "-i"]);
    const command = Number((await heard.heard("command")).params);
    assert.equal(await link.stop(HURRY), "stopped");
    assert.ok(!isRunning(command));
  });

  test("closes input, then sends TERM, then kills what ignores both", async (t) => {
    const script = "trap 'say term' TERM; say ready; cat; say input-ended; while :; do sleep 60 & wait; done";
    const { link, heard } = startAgent(t, script);
    await heard.heard("ready");
    assert.equal(await link.stop(IDLE), "stopped");
    assert.deepEqual(heard.order, ["ready", "input-ended", "term", "down"]);
    assert.equal(heard.ends[0]?.detail, "the agent exited (SIGKILL)");
  });

  test("lets a running command finish before it closes the input", async (t) => {
    const busySince = Date.now();
    const { link, heard } = startAgent(
      t,
      "(sleep 1.5; say finished) & say started; read line; say input-ended",
    );
    await heard.heard("started");
    assert.equal(await link.stop({ ...IDLE, busySince }), "stopped");
    assert.deepEqual(heard.order, ["started", "finished", "input-ended", "down"]);
  });

  test("gives no grace to a process that is older than the turn", async (t) => {
    const agent = startAgent(t, "(sleep 4.5; say finished) & say server $!; read line; say input-ended");
    await agent.recordProcesses("server");
    assert.equal(await agent.link.stop({ ...IDLE, busySince: Date.now() + 100 }), "stopped");
    assert.deepEqual(agent.heard.order.slice(0, 2), ["server", "input-ended"]);
  });

  test("goes from the grace period straight to KILL when hurried", async (t) => {
    const hurry = new AbortController();
    const agent = startAgent(t, "trap 'say term' TERM; sleep 60 & say command $!; wait");
    const command = await agent.recordProcesses("command");
    const stopping = agent.link.stop({ busySince: 0, hurry: hurry.signal });
    setImmediate(() => hurry.abort());
    assert.equal(await stopping, "stopped");
    assert.deepEqual(agent.heard.order, ["command", "down"]);
    assert.ok(!isRunning(command));
  });

  test("leaves nothing of an agent that forks while it is being killed", async (t) => {
    const { link, heard } = startAgent(
      t,
      "for n in $(seq 200); do setsid sleep 60 & say child $!; done; wait",
    );
    await heard.heard("child");
    assert.equal(await link.stop(HURRY), "stopped");
    assert.deepEqual(heard.messages.map(({ params }) => Number(params)).filter(isRunning), []);
  });

  test("does not say gone while a process that it never saw holds the agent's pipes", async (t) => {
    const fifo = join(scratchFolder(t), "escaped");
    execFileSync("mkfifo", [fifo]);
    const script = `echo $(setsid sh -c 'sleep 60 >&2 & echo $!') >${fifo}`;
    const { link } = startAgent(t, script, ["env", "-i"]);
    // A blocking read: the link gets no look at the tree until every tie to this process is cut.
    const escaped = Number(readFileSync(fifo, "utf8"));
    killAfter(t, escaped);
    assert.equal(await link.stop(IDLE), "unknown");
    assert.ok(isRunning(escaped));
  });
});

describe("stopping an orphan", { ...LINUX, concurrency: true }, () => {
  test("finds it by the mark alone, and leaves another agent alone", async (t) => {
    const processRecord = newProcessRecord();
    const script = "env -i sleep 60 & echo $!; wait";
    const orphan = await startStray(t, script, { [tagVariable(processRecord)]: "1" });
    const other = await startStray(t, "echo; exec sleep 60", { [tagVariable(newProcessRecord())]: "1" });
    assert.equal(await stopOrphan(processRecord, IDLE), "stopped");
    assert.equal(await orphan.exited, "SIGTERM");
    assert.deepEqual([Number(orphan.printed), other.root.pid].map(isRunning), [false, true]);
  });

  test("finds an unmarked tree from a trace that went through the store", async (t) => {
    const agent = startAgent(t, "setsid sleep 60 & say command $!; read line", ["env", "-i"]);
    const command = await agent.recordProcesses("command");
    agent.link.send(frame("exit"));
    await agent.heard.ended();
    assert.equal(await stopOrphan(JSON.parse(JSON.stringify(agent.traces.at(-1))), IDLE), "stopped");
    assert.ok(!isRunning(command));
  });

  test("does not rule out a process that is tied to the agent only by its pipes", async (t) => {
    const [go, escapedPid] = ["go", "escaped"].map((name) => join(scratchFolder(t), name));
    execFileSync("mkfifo", [go, escapedPid]);
    const script = `cat ${go}; echo $(setsid sh -c 'sleep 60 >&2 & echo $!') >${escapedPid}`;
    const agent = startAgent(t, script, ["env", "-i"]);
    const stored = JSON.parse(JSON.stringify(agent.traces[0]));
    // Both calls block, so the link gets no look at the tree until every other tie is cut.
    writeFileSync(go, "");
    const escaped = Number(readFileSync(escapedPid, "utf8"));
    killAfter(t, escaped);
    assert.equal(await stopOrphan(stored, HURRY), "unknown");
    assert.ok(isRunning(escaped));
    process.kill(escaped, "SIGKILL");
    assert.equal(await stopOrphan(stored, IDLE), "stopped");
  });

  test("does not signal a process that has only reused a recorded pid", async (t) => {
    const { root } = await startStray(t, "echo; exec sleep 60");
    const processes = [{ pid: root.pid, start: String(Number(root.start) - 1) }];
    assert.equal(await stopOrphan({ ...newProcessRecord(), processes }, IDLE), "stopped");
    assert.ok(isRunning(root.pid));
  });

  test("neither signals nor rules out a process that only shares a dead member's session", async (t) => {
    const { root, printed, exited } = await startStray(t, "sleep 60 & echo $!");
    killAfter(t, Number(printed));
    await exited;
    assert.equal(await stopOrphan({ ...newProcessRecord(), processes: [root] }, HURRY), "unknown");
    assert.ok(isRunning(Number(printed)));
  });

  test("says gone when such a process ends within the grace period", async (t) => {
    const { root, printed, exited } = await startStray(t, "sleep 0.5 & echo $!");
    await exited;
    assert.equal(await stopOrphan({ ...newProcessRecord(), processes: [root] }, IDLE), "stopped");
    assert.ok(!isRunning(Number(printed)));
  });

  test("signals nothing for a trace from another host", async (t) => {
    const { root } = await startStray(t, "echo; exec sleep 60");
    assert.equal(
      await stopOrphan({ ...newProcessRecord(), host: "elsewhere", processes: [root] }, IDLE),
      "unknown",
    );
    assert.ok(isRunning(root.pid));
  });
});
