// A limit on the size of files stands in for a full disk: the kernel fails the write, whoever the user is.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, it } from "node:test";
import { connectTo, socketStream } from "../../src/rpc/socket.js";
import { meta, rawClient, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, CLI, prompts, rig, until } from "../rig/rig.js";

/** `ulimit -f` counts blocks of 512 bytes. Only the soft limit is set, so that an agent can lift it. */
const limited = (blocks, command) => ["-c", `ulimit -S -f ${blocks}; exec "$@"`, "sh", ...command];

function startWithRoom(t, r, kib, args) {
  // For the test's later runs too, since an outbox belongs to one command line.
  r.target = ["--", "sh", ...limited('"$(ulimit -H -f)"', [r.agent.command, ...r.agent.args])];
  const child = spawn("sh", limited(kib * 2, [process.execPath, CLI, ...args, ...r.target]), {
    cwd: r.folder,
  });
  t.after(() => child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  return { child, output, done: once(child, "close").then(([code]) => ({ code, ...output })) };
}

const TOLD = /^error: cannot (open|use) \S+\.db: .*the disk may be full/m;

describe("a full disk", { concurrency: 2, skip: process.platform === "win32" }, () => {
  for (const [what, args] of [
    ["run", ["run", "inbox.jsonl"]],
    ["serve", ["serve", "--listen", "unix:agent.sock"]],
  ]) {
    it(`stops ${what} before it starts an agent`, async (t) => {
      const r = rig(t);
      r.inbox(prompts("a1"));
      const { code, stderr } = await startWithRoom(t, r, 0, args).done;
      assert.match(stderr, TOLD);
      assert.deepEqual([code, r.starts()], [1, 0]);
    });
  }

  // The sizes fill the disk at different commits. FUZZ_FACTOR tries every page in between.
  const step = process.env.FUZZ_FACTOR ? 4 : 90;
  for (let kib = 180; kib <= 360; kib += step) {
    it(`ends a run that fills ${kib} KiB with nothing unrecorded, and the next run repeats nothing`, async (t) => {
      const r = rig(t, { turn: ["save", "ask:edit", "act", "say"] });
      const keys = ["a", "b", "c", "d", "e", "f"];
      const args = ["run", r.inbox(prompts(...keys)), "--approve-all"];
      const { code, stderr } = await startWithRoom(t, r, kib, args).done;
      assert.match(stderr, TOLD);
      assert.deepEqual([code, r.alive()], [1, []]);
      const [sent, acted] = [r.sent(), r.effects()];
      const { code: _, stderr: __, ...records } = await r.run(prompts(...keys), "--approve-all");
      for (const key of sent) assert.equal(records[key].attempts, 1);
      for (const key of acted.filter((each) => records[each].state !== "completed")) {
        assert.match((await r.cli("show", key)).stdout, /edit granted/);
      }
      assert.deepEqual(r.sent(), [...new Set(r.sent())]);
      assert.ok(keys.filter((key) => records[key].state === "completed").length >= keys.length - 1);
    });
  }

  it("has a server run no prompt that its ledger cannot record, and promise nothing about it", async (t) => {
    const r = rig(t);
    const listen = ["serve", "--listen", "unix:agent.sock", "--db", "ledger.db", "--format", "json"];
    const { output } = startWithRoom(t, r, 200, listen);
    await until("the server", () => output.stdout !== "");
    const client = await rawClient(socketStream(await connectTo(r.books.path("agent.sock"))));
    t.after(client.close);
    const sessionId = await client.newSession();
    assert.equal(stopReasonOf(await client.prompt(sessionId, "fits")), "end_turn");
    let fenced = { error: undefined };
    for (let n = 0; fenced.error === undefined; n++) {
      fenced = await client.request("_acp-retry/status", { sessionId, key: `filler ${n}`, attempt: 1 });
    }
    const { error } = await client.prompt(sessionId, "late", meta({ key: "late", attempt: 1 }));
    assert.match(error.message, /The ledger cannot be used: .*the disk may be full/);
    assertHas(error, { data: undefined });
    assert.deepEqual(r.sent(), ["fits"]);
  });

  it("has a server keep back the end of a turn that it cannot record, and never run that turn again", async (t) => {
    const r = rig(t, { a: [["act", "say-megabytes:1"]] });
    const listen = ["serve", "--listen", "unix:agent.sock", "--db", "ledger.db", "--format", "json"];
    const connect = async ({ output }) => {
      await until("the server", () => output.stdout !== "");
      const client = await rawClient(socketStream(await connectTo(r.books.path("agent.sock"))));
      t.after(client.close);
      return client;
    };
    const full = startWithRoom(t, r, 400, listen);
    const client = await connect(full);
    const sessionId = await client.newSession();
    const answer = client.prompt(sessionId, "a");
    await until("the warning", () => /the disk may be full/.test(full.output.stderr));
    full.child.kill("SIGKILL");
    assert.deepEqual(await answer, {});
    const again = await connect(r.start([...listen, ...r.target]));
    const { error } = await again.prompt(sessionId, "a", meta({ key: "a", attempt: 2 }));
    assert.deepEqual([error.data["acp-retry"].verdict, r.effects()], ["incorporated", ["a"]]);
  });
});
