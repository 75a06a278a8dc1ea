// The built command in front of an agent with hooks, whose model always makes its calls again.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { openLedgerStore } from "../../src/store/open-store.js";
import { meta, rawClient } from "../rig/raw-client.js";
import { assertHas, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { folderAt, gated } from "./client.js";

const AGENT = fileURLToPath(new URL("hooked-agent.mjs", import.meta.url));
const DEAF = fileURLToPath(new URL("../rig/deaf-process.mjs", import.meta.url));
const prompt = JSON.stringify([{ command: gated("echo receipt; echo once >> effects") }]);

function setUp(t) {
  // Before the rig's own hook, so that no command is left waiting.
  t.after(() => folder.open());
  const r = rig(t);
  const folder = folderAt(r.folder);
  const bin = r.books.path("bin");
  mkdirSync(bin);
  writeFileSync(join(bin, "claude-agent-acp"), `#!/bin/sh\nexec "${process.execPath}" "${AGENT}"\n`, {
    mode: 0o755,
  });
  const env = { PATH: [bin, process.env.PATH].join(delimiter), XDG_STATE_HOME: r.books.path("state") };
  const spools = r.books.path("state/acp-retry/spool");
  r.target = ["--agent", "claude"];
  return {
    r,
    env,
    folder,
    run: (...flags) =>
      r.start(["run", r.inbox([{ key: "a", prompt }]), "--format", "json", ...flags], { env }),
    spools: () => (existsSync(spools) ? readdirSync(spools) : []),
    async killAgent() {
      await folder.exists("started");
      for (const group of [Number(folder.lines("agents")[0]), await folder.firstShell()])
        process.kill(-group, "SIGKILL");
      folder.open();
    },
    async assertFinishedOnce(run) {
      const { code, stderr, records } = await run.done;
      assert.equal(code, 0, stderr);
      assertHas(records().a, { state: "completed", attempts: 2 });
      assert.deepEqual(folder.lines("effects"), ["once"]);
      assert.match(folder.lines("results").at(-1), /already ran.*receipt/);
    },
  };
}

describe("a turn whose agent is killed in mid-command", () => {
  it("finishes once under `run`, with the agent known by its command, and leaves no spool", async (t) => {
    const s = setUp(t);
    const run = s.run("--", "claude-agent-acp");
    await s.killAgent();
    await s.assertFinishedOnce(run);
    assert.deepEqual(s.spools(), []);
  });

  it("is held with --no-witness", async (t) => {
    const s = setUp(t);
    const run = s.run("--agent", "claude", "--no-witness");
    await s.killAgent();
    const { code, records } = await run.done;
    assert.equal(code, 6);
    assertHas(records().a, { state: "interrupted", attempts: 1 });
  });

  it("finishes once behind `serve`", async (t) => {
    const s = setUp(t);
    const server = await serve(s.r, { env: s.env });
    const run = s.run("--connect", server.address);
    await s.killAgent();
    await s.assertFinishedOnce(run);
    server.child.kill("SIGTERM");
    await server.done;
    assert.deepEqual(s.spools(), []);
  });

  it("finishes once behind `proxy`, whose editor sees nothing of the boundary", async (t) => {
    const s = setUp(t);
    const { child, done } = s.r.start(["proxy", "--agent", "claude"], { env: s.env });
    const heard = [];
    createInterface({ input: child.stdout }).on("line", (line) => heard.push(JSON.parse(line)));
    async function call(id, method, params) {
      child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
      const answer = () => heard.find((message) => message.id === id && !message.method);
      await until(method, answer);
      return answer().result ?? assert.fail(JSON.stringify(answer()));
    }
    await call(1, "initialize", { protocolVersion: 1 });
    const { sessionId } = await call(2, "session/new", { cwd: s.r.folder, mcpServers: [] });
    const turn = call(3, "session/prompt", { sessionId, prompt: [{ type: "text", text: prompt }] });
    await s.killAgent();
    assert.equal((await turn).stopReason, "end_turn");
    assert.deepEqual(s.folder.lines("effects"), ["once"]);
    assert.deepEqual(
      heard.filter(({ method }) => method?.startsWith("_")),
      [],
    );
    child.stdin.end();
    await done;
  });
});

it("behind `serve`, a turn whose client is killed waits at its next action, and the next run takes it up", async (t) => {
  const s = setUp(t);
  const server = await serve(s.r, { env: s.env });
  const steps = [{ command: gated("echo first >> effects") }, { command: "echo second >> effects" }];
  const inbox = s.r.inbox([{ key: "a", prompt: JSON.stringify(steps) }]);
  const run = () =>
    s.r.start(["run", inbox, "--format", "json", "--connect", server.address], { env: s.env });
  const killed = run();
  await s.folder.exists("started");
  killed.child.kill("SIGKILL");
  await killed.done;
  s.folder.open();
  await s.folder.exists("results");
  assert.deepEqual(s.folder.lines("effects"), ["first"]);

  const { code, stderr, records } = await run().done;
  assert.equal(code, 0, stderr);
  assert.equal(records().a.state, "completed");
  assert.deepEqual(s.folder.lines("effects"), ["first", "second"]);
  assert.equal(s.folder.lines("results").length, 2);
  server.child.kill("SIGTERM");
  await server.done;
});

const WAIT = "while [ -e started ] && [ ! -e gate ]; do sleep 0.1; done";
/** Only its descent ties it to its keeper. It also ends with its folder, since a test that fails cannot kill it. */
const SURVIVOR = `env -i PATH="$PATH" sh -c 'exec >/dev/null 2>&1; echo $$ > survivor; touch started; ${WAIT}'`;

it("no prompt overtakes a kept command that will not die, though its own prompt was dropped", async (t) => {
  const { r, env, folder } = setUp(t);
  const inbox = r.inbox([
    { key: "a1", conversation: "a", prompt: JSON.stringify([{ command: SURVIVOR }]) },
    { key: "a2", conversation: "a", prompt: JSON.stringify([{ command: "echo next >> effects" }]) },
  ]);
  const run = () =>
    r.start(["run", inbox, "--format", "json", "--agent", "claude"], { env, node: ["--import", DEAF] });
  const first = run();
  await folder.exists("started");
  process.kill(Number(folder.lines("agents")[0]), "SIGKILL");
  await r.cli("cancel", "a1");
  assert.equal((await first.done).records().a1.state, "interrupted");
  assert.equal((await r.cli("resolve", "a1", "--drop")).code, 0);

  const { records, stderr } = await run().done;
  assert.deepEqual([records().a2.state, folder.lines("effects")], ["queued", []]);
  assert.match(stderr, /would not stop/);

  folder.open();
  assert.equal((await run().done).code, 0);
  assert.deepEqual(folder.lines("effects"), ["next"]);
});

it("behind `serve`, a turn is running until its kept command that will not die has ended", async (t) => {
  const { r, env, folder } = setUp(t);
  const server = await serve(r, { env, node: ["--import", DEAF] });
  const first = await rawClient(await server.dial());
  const sessionId = await first.newSession({ cwd: r.folder });
  void first.prompt(sessionId, JSON.stringify([{ command: SURVIVOR }]), meta({ key: "k", attempt: 1 }));
  const { id } = await first.first("the action", ({ method }) => method === "_acp-retry/action");
  first.write({ id, result: { run: true } });
  await folder.exists("started");
  process.kill(Number(folder.lines("agents")[0]), "SIGKILL");
  await first.closed();

  const second = await rawClient(await server.dial());
  second.cancel(sessionId, "k");
  const tries = () => r.books.lines("refused").filter((signal) => signal === "SIGTERM").length;
  await until("a second try", async () => tries() > 1 || (await second.status(sessionId, "k")) !== "running");
  assert.equal(await second.status(sessionId, "k"), "running");

  server.child.kill("SIGTERM");
  assert.equal((await server.done).code, 0);
  const store = await openLedgerStore(r.books.path("ledger.db"), assert.fail);
  const { state } = await store.read({ caller: "", sessionId, key: "k" }).finally(() => store.close());
  assert.equal(state, "running");

  folder.open();
  const next = await rawClient(await (await serve(r, { env })).dial());
  assert.equal(await next.status(sessionId, "k"), "interrupted");
});
