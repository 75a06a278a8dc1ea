import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { forget } from "../../src/witness/kept-results.js";
import { until } from "../rig/rig.js";
import { connect, gated, kept, NEVER, processes, scratch, start } from "./client.js";

const SERVER = fileURLToPath(new URL("../agents/mcp-server.mjs", import.meta.url));
const DOOMED = fileURLToPath(new URL("doomed-client.ts", import.meta.url));
const EFFECT = "echo once >> effects";
const books = { name: "books", command: process.execPath, args: [SERVER, "effects"], env: [] };

describe("a witnessed agent", () => {
  it("says that it proves its actions, proves it each turn, and reports each with its result", async (t) => {
    const c = await start(t);
    assert.deepEqual(c.greeting.agentCapabilities, {
      sessionCapabilities: { resume: {} },
      _meta: { "acp-retry": { version: 1, actions: true, provesActions: true } },
    });
    const command = `echo "it's"; exit 3`;
    await c.prompt({ command });
    await until("a result", () => c.results().length === 1);
    await c.prompt({ write: "note", text: "hello" });
    await until("both results", () => c.results().length === 2);
    assert.deepEqual(
      c.trust().map(({ live }) => live),
      [true, true],
    );
    assert.deepEqual(
      c.actions().map(({ kind, input }) => [kind, input]),
      [
        ["execute", { command, cwd: c.cwd }],
        ["edit", { path: join(c.cwd, "note"), content: "hello" }],
      ],
    );
    assert.deepEqual(c.results(), [
      { status: "failed", exitCode: 3, output: "it's\n" },
      { status: "completed", output: "" },
    ]);
  });

  it("runs nothing until the client answers, and gives the model a refusal's message", async (t) => {
    let refuse: (answer: unknown) => void = () => {};
    const c = await start(t, {
      answer: () =>
        new Promise((resolve) => {
          refuse = resolve;
        }),
    });
    const turn = c.prompt({ command: EFFECT });
    await until("the request", () => c.actions().length === 1);
    refuse({ run: false, message: 'It ran before: "ok"\n$HOME' });
    await turn;
    assert.deepEqual(
      c.lines("results").map((line) => JSON.parse(line)),
      ['It ran before: "ok"\n$HOME'],
    );
    assert.deepEqual(c.lines("effects"), []);
  });

  it("gives a command its streams, signals and environment as they were, and keeps the end of the output", async (t) => {
    const c = await start(t, { env: { acp: "kept" } });
    const dies = "sh -c 'kill -$0 $$; echo ignored' $signal";
    const command = `seq 100000; for signal in INT PIPE; do (${dies}) 2>/dev/null; done; echo $acp >&2`;
    await c.prompt({ command: `trap : INT; ${command}` });
    const { stdout, stderr } = JSON.parse(c.text("results"));
    assert.equal(stdout, `${Array.from({ length: 100_000 }, (_, index) => index + 1).join("\n")}\n`);
    assert.equal(stderr, "kept\n");
    await until("the result", () => c.results().length === 1);
    assert.equal(c.results()[0].output.length, 2000);
  });

  it("lets the turn go on past a job in the background, whose end brings the result", async (t) => {
    const c = await start(t);
    const command = `(${gated(EFFECT)}) > /dev/null 2>&1 &`;
    await c.prompt({ command });
    assert.deepEqual(c.results(), []);
    assert.ok((await c.link.commandsSince(c.busySince)).some((running) => running.command === command));
    c.open();
    await until("the result", () => c.results().length === 1);
    assert.deepEqual(c.lines("effects"), ["once"]);
  });

  it("keeps the user's own hooks and shell prefix", async (t) => {
    const { cwd, atEnd, lines } = scratch(t);
    const prefix = join(cwd, "my prefix");
    writeFileSync(prefix, '#!/bin/sh\necho "prefix $1" >> seen\nexec bash -c "$2"\n', { mode: 0o755 });
    const hooks = { PreToolUse: [{ hooks: [{ command: "sh", args: ["-c", "echo hook >> seen"] }] }] };
    const session = { _meta: { claudeCode: { options: { settings: { hooks } } } } };
    const c = await connect(cwd, { env: { CLAUDE_CODE_SHELL_PREFIX: `${prefix} -x` }, session });
    atEnd(c.end);
    await c.prompt({ command: EFFECT });
    assert.deepEqual(lines("seen"), ["hook", "prefix -x"]);
    await until("the result", () => c.results()[0]?.exitCode === 0);
  });

  it("has a spool that only the user can enter, and that is gone after a clean stop", async (t) => {
    const c = await start(t);
    await c.prompt({ command: EFFECT });
    assert.equal(statSync(c.spool).mode & 0o777, 0o700);
    await until("the questions to be cleared", () => readdirSync(join(c.spool, "questions")).length === 0);
    assert.equal(await c.link.stop({ busySince: null, hurry: NEVER }), "stopped");
    assert.equal(existsSync(c.spool), false);
  });
});

describe("trust in a witnessed agent", () => {
  it("is withdrawn, with a reason, when its hooks are off", async (t) => {
    const c = await start(t, { env: { HOOKS: "off" } });
    await c.prompt({ command: EFFECT });
    assert.deepEqual(
      c.trust().map(({ live }) => live),
      [false],
    );
    assert.match(c.trust()[0].reason, /disableAllHooks/);
    assert.deepEqual(c.lines("effects"), ["once"]);
  });

  it("lets no command run unrecorded while the client may still believe in it", async (t) => {
    const c = await start(t, { env: { HOOKS: "off" }, takesReports: false });
    await c.prompt({ command: EFFECT });
    assert.deepEqual(c.lines("effects"), []);
    assert.match(c.text("results"), /could not record this action first/);
  });

  it("rests on the hooks alone when a wrapper empties the environment", async (t) => {
    const c = await start(t, { wrapper: ["env", "-i", `PATH=${process.env.PATH}`] });
    void c.prompt(
      { command: "exit 3" },
      { command: "true &" },
      { command: `touch started; ${EFFECT}`, stall: "after" },
    );
    await c.exists("stalled");
    await c.crash();
    assert.deepEqual(await c.kept(), {
      results: [{ status: "failed", exitCode: 3, output: "" }],
      running: false,
    });
  });

  it("is never given when the spool cannot be made, and the agent still works", async (t) => {
    const { XDG_STATE_HOME } = process.env;
    process.env.XDG_STATE_HOME = "/dev/null";
    const c = await start(t, { env: { HOOKS: "off" } }).finally(() =>
      Object.assign(process.env, { XDG_STATE_HOME }),
    );
    await c.prompt({ command: EFFECT });
    assert.match(c.trust()[0].reason, /hooks could not be set up \(ENOTDIR/);
    assert.deepEqual(c.lines("effects"), ["once"]);
  });
});

describe("after the agent's crash", () => {
  async function crashInCommand(t) {
    const c = await start(t);
    void c.prompt({ command: gated(`echo late; ${EFFECT}; exit 4`) });
    await c.exists("started");
    return c;
  }

  it("a command finishes though its shell's group was killed too, and its result is known", async (t) => {
    const c = await crashInCommand(t);
    assert.equal(await c.crash([await c.firstShell()]), "stopped");
    const waiting = c.kept();
    c.open();
    assert.deepEqual(await waiting, {
      results: [{ status: "failed", exitCode: 4, output: "late\n" }],
      running: false,
    });
    assert.deepEqual(c.lines("effects"), ["once"]);
    await c.forget();
    assert.equal(existsSync(c.spool), false);
  });

  it("a command that outlasts the wait is stopped, and has no result", async (t) => {
    const c = await crashInCommand(t);
    await c.crash([await c.firstShell()]);
    assert.deepEqual(await c.kept(0), { results: [], running: false });
    assert.equal(
      await processes.stopOrphan(c.record(), { busySince: 0, hurry: AbortSignal.abort() }),
      "stopped",
    );
    assert.deepEqual(c.lines("effects"), []);
  });

  it("a command whose keeper was killed has no result, even if it then finishes", async (t) => {
    const c = await crashInCommand(t);
    process.kill(Number(readFileSync(join(c.spool, "calls", "1.pid"), "utf8")), "SIGKILL");
    c.open();
    await c.exists("results");
    await c.crash();
    assert.deepEqual(await c.kept(), { results: [], running: false });
    assert.deepEqual(c.lines("effects"), ["once"]);
  });

  it("a call that was still waiting for its answer did not run", async (t) => {
    const c = await start(t, { answer: () => new Promise(() => {}) });
    void c.prompt({ command: EFFECT });
    await until("the request", () => c.actions().length === 1);
    await c.crash();
    assert.deepEqual((await c.kept()).results, [{ status: "not-run" }]);
    assert.deepEqual(c.lines("effects"), []);
  });

  for (const [what, options, results] of [
    ["did not run, as it has to pass our shell", {}, [{ status: "not-run" }]],
    ["is unknown if a sandbox may hide it", { env: { CLAUDE_CODE_FORCE_SANDBOX: "1" } }, []],
    [
      "is unknown if the client asks for a sandbox",
      { session: { _meta: { claudeCode: { options: { sandbox: {} } } } } },
      [],
    ],
    ["is unknown if our shell is not in force", { wrapper: ["env", "-u", "CLAUDE_CODE_SHELL_PREFIX"] }, []],
  ] as const) {
    it(`a command that was allowed and has no keeper ${what}`, async (t) => {
      const c = await start(t, options);
      void c.prompt({ command: EFFECT, stall: "before" });
      await c.exists("stalled");
      await c.crash();
      assert.deepEqual((await c.kept()).results, results);
    });
  }

  it("a command that our shell did not know for one is unknown", async (t) => {
    const c = await start(t);
    void c.prompt({ command: EFFECT, isBare: true, stall: "after" });
    await c.exists("stalled");
    await c.crash();
    assert.deepEqual((await c.kept()).results, []);
    assert.deepEqual(c.lines("effects"), ["once"]);
  });

  for (const [what, env, step, isVouched] of [
    ["counts as witnessed if its session's hooks had shown themselves", {}, {}, true],
    ["does not if they are off", { HOOKS: "off" }, {}, false],
    ["does not if the settings have changed since", {}, { reconfigure: true }, false],
  ] as const) {
    it(`a turn that had yet to prove itself ${what}`, async (t) => {
      const c = await start(t, { env });
      await c.prompt();
      void c.prompt({ stall: "prompt", ...step });
      await c.exists("stalled");
      await c.crash();
      assert.equal(await c.isVouched(), isVouched);
    });
  }

  for (const method of ["session/close", "session/delete"]) {
    it(`what a session's hooks had shown is forgotten at ${method}`, async (t) => {
      const c = await start(t);
      const { sessionId, cwd } = c;
      await c.prompt();
      await c.request(method, { sessionId });
      writeFileSync(join(cwd, "hooks-off"), "");
      await c.request("session/resume", { sessionId, cwd, mcpServers: [] });
      void c.prompt({ stall: "prompt" });
      await c.exists("stalled");
      await c.crash();
      assert.equal(await c.isVouched(), false);
    });
  }

  for (const [stall, onDisk, results] of [
    ["before", null, [{ status: "not-run" }]],
    ["after", null, [{ status: "completed" }]],
    ["after", "hel", []],
  ] as const) {
    it(`an edit is judged by its file: ${results[0]?.status ?? "unknown if half written"}`, async (t) => {
      const c = await start(t);
      void c.prompt({ write: "note", text: "hello", stall });
      await c.exists("stalled");
      await c.crash();
      if (onDisk !== null) writeFileSync(join(c.cwd, "note"), onDisk);
      assert.deepEqual((await c.kept()).results, results);
    });
  }

  it("an MCP call is answered, and its server then ends", async (t) => {
    const c = await start(t, { session: { mcpServers: [books] } });
    void c.prompt({ mcp: { word: "once", gated: true } });
    await c.exists("started");
    assert.equal(await c.crash([c.record().processes[0].pid]), "stopped");
    c.open();
    assert.deepEqual(await c.kept(), {
      results: [{ status: "completed", output: "Recorded." }],
      running: false,
    });
    assert.deepEqual(c.lines("effects"), ["once"]);
    await until("the server to end", () => c.text("ended") !== "");
  });
});

describe("a kept command is stopped, and has no result,", () => {
  const watched = `trap 'touch stopped; exit 0' TERM; echo go; ${gated(EFFECT)}`;

  it("by a cancel", async (t) => {
    const c = await start(t);
    const turn = c.prompt({ command: watched });
    await c.exists("started");
    c.cancel();
    await Promise.all([turn, c.exists("stopped")]);
    assert.deepEqual((await c.kept()).results, []);
  });

  it("and can still print while it cleans up", async (t) => {
    const c = await start(t);
    const turn = c.prompt({ command: `trap 'sleep 0.1; echo bye; exit 0' TERM; ${gated(EFFECT)}` });
    await c.exists("started");
    c.cancel();
    await turn;
    assert.match(c.text("results"), /bye/);
    assert.deepEqual((await c.kept()).results, []);
  });

  it("when the agent kills its shell at a timeout", async (t) => {
    const c = await start(t);
    await c.prompt({ command: watched, timeoutOn: "output" });
    await c.exists("stopped");
    assert.deepEqual((await c.kept()).results, []);
  });
});

describe("after the client's crash", () => {
  async function crashClient(t, mark, ...steps) {
    const folder = scratch(t);
    const args = ["--import", "tsx", DOOMED, folder.cwd, process.env.XDG_STATE_HOME, JSON.stringify(steps)];
    const client = spawn(process.execPath, args, {
      stdio: ["ignore", "pipe", "inherit"],
      env: { ...process.env, TMPDIR: folder.cwd },
    });
    const [line] = await once(createInterface({ input: client.stdout }), "line");
    const { record, sessionId, busySince } = JSON.parse(line);
    folder.atEnd(async () => {
      await processes.stopOrphan(record, { busySince: null, hurry: AbortSignal.abort() });
      await forget(record.processTag);
    });
    await folder.exists(mark);
    client.kill("SIGKILL");
    await once(client, "exit");
    const stop = () => processes.stopOrphan(record, { busySince, hurry: NEVER });
    return { ...folder, record, stop, kept: () => kept(record.processTag, sessionId) };
  }

  it("the orphan is stopped, and its command goes on to its result", async (t) => {
    const c = await crashClient(t, "started", { command: gated(EFFECT) });
    process.kill(-(await c.firstShell()), "SIGKILL");
    assert.equal(await c.stop(), "stopped");
    c.open();
    assert.deepEqual((await c.kept()).results, [{ status: "completed", exitCode: 0, output: "" }]);
    assert.deepEqual(c.lines("effects"), ["once"]);
  });

  it("the orphan finishes the edit that it was allowed, and is denied all else", async (t) => {
    const c = await crashClient(
      t,
      "stalled",
      { write: "note", text: "hello", stall: "before" },
      { command: EFFECT },
    );
    process.kill(c.record.processes[0].pid, "SIGUSR2");
    await until("both calls to end", () => c.lines("results").length === 2);
    assert.match(c.lines("results")[1], /Not run: acp-retry/);
    writeFileSync(join(c.cwd, "note"), "changed since");
    await c.stop();
    assert.deepEqual((await c.kept()).results, [{ status: "completed", output: "" }]);
    assert.deepEqual(c.lines("effects"), []);
  });
});
