import assert from "node:assert/strict";
import { describe, type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentLink } from "../../src/core/link.js";
import type { RunningCommand } from "../../src/core/process-state.js";
import { commandsAmong, type Described } from "../../src/process/background.js";
import { systemProcesses } from "../../src/process/system-processes.js";
import { frame, HURRY, Recorder } from "./recorder.js";
import { isRunning, LINUX } from "./shell-agent.js";

/** An agent that runs the JavaScript in each message, and answers with its value. */
const AGENT = `
const { spawn } = require("node:child_process");
require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, params } = JSON.parse(line);
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result: await eval(params) }));
});`;

function start(t: TestContext): { link: AgentLink; run(code: string, method?: string): Promise<number> } {
  const heard = new Recorder();
  const agent = { command: process.execPath, args: ["-e", AGENT], env: {} };
  const link = systemProcesses.spawn(agent, systemProcesses.newRecord(), heard, () => {});
  t.after(() => link.stop(HURRY));
  let lastId = 0;
  async function run(code: string, method = "session/prompt"): Promise<number> {
    const id = ++lastId;
    link.send({ ...frame(method, code), id });
    return Number((await heard.until(() => heard.messages.find((message) => message.id === id))).result);
  }
  return { link, run };
}

/** A helper looks like a command until it has started up, and a shell's command takes a moment to appear. */
async function settled(link: AgentLink, since: number, expected: string[]): Promise<RunningCommand[]> {
  for (;;) {
    const commands = await link.commandsSince(since);
    if (commands.map(({ command }) => command).join() === expected.join()) return commands;
    await sleep(20);
  }
}

describe("commands that a turn leaves running", { ...LINUX, concurrency: 2 }, () => {
  const shell = `spawn("sh")`;
  for (const [name, code, command] of [
    ["with ignored stdio", `spawn("sh", ["-c", "sleep 60; :"], { stdio: "ignore" })`, "sh -c sleep 60; :"],
    ["with piped stdio", `spawn("sleep", ["60"])`, "sleep 60"],
    [
      "detached, with no environment",
      `spawn("/bin/sleep", ["60"], { detached: true, env: {} })`,
      "/bin/sleep 60",
    ],
    [
      "under nohup",
      `spawn("sh", ["-c", "nohup sleep 60 >/dev/null 2>&1 &"], { detached: true })`,
      "sleep 60",
    ],
    ["in a pipeline", `spawn("sh", ["-c", "sleep 60 | cat"])`, "sh -c sleep 60 | cat"],
    ["in the background of a persistent shell", `${shell}.stdin.write("sleep 60 &\\n")`, "sleep 60"],
  ] as const) {
    test(`finds and stops one ${name}, and leaves the agent running`, async (t) => {
      const { link, run } = start(t);
      const server = await run(`spawn("sleep", ["61"]).pid`, "session/new");
      const since = Date.now();
      await run(`${code}, 0`);
      assert.notDeepEqual(await link.commandsSince(since), []);
      const commands = await settled(link, since, [command]);
      assert.equal(await link.stopCommands(commands), "stopped");
      await settled(link, since, []);
      assert.deepEqual([commands.some(({ pid }) => isRunning(pid)), isRunning(server)], [false, true]);
      assert.equal(await run("7"), 7);
    });
  }

  for (const [name, code] of [
    ["an idle shell", shell],
    ["a server that reads its input", `spawn("cat")`],
    ["a server that polls its input", `spawn(process.execPath, ["-e", "process.stdin.resume()"])`],
    ["a server behind a launcher", `spawn("sh", ["-c", "cat; :"])`],
    ["the agent's relaunched self", `spawn(process.execPath, process.execArgv)`],
  ] as const) {
    test(`leaves out ${name}`, async (t) => {
      const { link, run } = start(t);
      const since = Date.now();
      const helper = await run(`${code}.pid`);
      await settled(link, since, []);
      assert.ok(isRunning(helper));
    });
  }

  test("gives none once the command has ended by itself", async (t) => {
    const { link, run } = start(t);
    const since = Date.now();
    await run(`(globalThis.child = spawn("sleep", ["60"])).pid`);
    assert.equal((await link.commandsSince(since)).length, 1);
    await run(`new Promise((done) => child.on("exit", done).kill())`, "other");
    assert.deepEqual(await link.commandsSince(since), []);
  });
});

test("goes by names where the system does not show what a process waits for", () => {
  const lines: [parent: number, line: string, isCommand?: true][] = [
    [0, "node /usr/bin/gemini --acp"],
    [1, "node --max-old-space-size=8192 /usr/bin/gemini --acp"],
    [2, "npm exec @playwright/mcp"],
    [3, "/opt/chrome --headless"],
    [2, "node /lib/node_modules/typescript/lib/tsserver.js"],
    [2, "/bin/zsh -l"],
    [6, "make deploy", true],
    [2, "node /home/me/mcp-tools/build.js", true],
    [3, "sh -c ./ship", true],
    [9, "./ship"],
  ];
  const members = lines.map(([parent, line], index): Described => {
    const row = { pid: index + 1, parent, session: 1, start: "1", startedBy: 1, zombie: false };
    return {
      row: { ...row, hasInEnvironment: () => true },
      words: line.split(" "),
      input: "open",
      busy: false,
    };
  });
  assert.deepEqual(
    commandsAmong(members, ({ pid }) => pid > 1).map(({ command }) => command),
    lines.filter(([, , isCommand]) => isCommand).map(([, line]) => line),
  );
});

test("finds a turn's command after the date was set back", LINUX, async (t) => {
  const { link, run } = start(t);
  const since = Date.now();
  await run(`spawn("sleep", ["60"]).pid`);
  const { now } = Date;
  t.mock.method(Date, "now", () => now() - 3_600_000);
  assert.deepEqual(
    (await link.commandsSince(since)).map(({ command }) => command),
    ["sleep 60"],
  );
});
