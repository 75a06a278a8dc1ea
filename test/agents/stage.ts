// The rig, with a real agent and a mock model in place of the scripted agent.
import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { rig, until } from "../rig/rig.js";
import { programFoldersOf } from "./installs.mjs";
import { assertIsolated } from "./isolation.mjs";
import { EFFECTS, promptFor, startModel } from "./mock-model.js";
import { isStopped, processesIn, signal } from "./processes.js";

const FREEZE_POINT = new URL("freeze-point.mjs", import.meta.url);
const NOTE_PROMPTS = new URL("note-prompts.mjs", import.meta.url);
const POLICIES = ["--approve-all", "--approve-reads", "--deny-all"];

/** By default the agent is set up to ask before a command, and is witnessed. `apart` gives each word a conversation. */
export async function stage(t, agent, { asks = true, witness = true, apart = false } = {}) {
  assertIsolated();
  const programs = programFoldersOf(agent);
  assert.ok(programs.every(existsSync), `${agent.name} is not installed. Use: npm run test:agents`);

  // Before the rig's own hook, which removes the folder that the processes are known by.
  t.after(() => signal(processesIn(r.folder), "SIGKILL"));
  const r = rig(t);
  const model = await startModel(agent.api);
  t.after(model.close);

  const [home, tmp, project] = ["home", "tmp", "project"].map((name) => r.books.path(name));
  for (const folder of [home, tmp, project]) mkdirSync(folder);
  const launch = agent.prepare({ home, modelUrl: model.url, asks });
  // The run gets the empty environment and hands it down, so the agent is started just as a user starts it.
  const env = {
    ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
    PATH: [...programs, "/usr/bin", "/bin"].join(delimiter),
    HOME: home,
    TMPDIR: tmp,
    ...launch.env,
  };

  function startRun(words, flags, node = []) {
    const inbox = r.inbox(
      words.map((key) => ({ key, conversation: apart ? key : "chat", prompt: promptFor(key) })),
    );
    const policy = flags.some((flag) => POLICIES.includes(flag)) ? [] : ["--approve-all"];
    const options = ["--format", "json", "--cwd", project, ...policy, ...flags];
    if (!witness) options.push("--no-witness");
    const { child, output, done } = r.start(["run", inbox, ...options, ...self.target], { env, node });
    const earlier = model.requests.length;
    const reached = (what, holds) =>
      until(what, () => {
        assert.equal(child.exitCode ?? child.signalCode, null, `the run ended early:\n${output.stderr}`);
        return holds();
      });
    return {
      child,
      output,
      reached,
      /** The exit code, stderr, and each record under its key. */
      done: done.then(({ code, stderr, records }) => ({ code, stderr, ...records() })),
      /** Waits until the model has left a request of this run unanswered. */
      stalled: () =>
        reached("the model to stall", () => model.requests.slice(earlier).some(({ stalled }) => stalled)),
    };
  }

  const self = {
    model,
    command: launch.command,
    home,
    project,
    tmp,
    env,
    target: ["--", ...launch.command],
    /** Any command of ours, in the emptied environment. */
    cli: (...args) => r.start(args, { env }).done,
    effects: () => r.books.text(join("project", EFFECTS)).split("\n").slice(0, -1),
    alive: () => processesIn(r.folder),

    /** Starts a run of one conversation, with a prompt for each word. The word is also the key. */
    startRun: (words, ...flags) => startRun(words, flags),
    run: (words, ...flags) => startRun(words, flags).done,

    /** Starts a run, and gives it once it is frozen at that point of `word`'s turn. SIGCONT thaws it. */
    async freezeRun(at, word, words, ...flags) {
      const mark = r.books.path(`frozen at ${at}`);
      const query = new URLSearchParams({ at, text: promptFor(word), mark });
      const run = startRun(words, flags, ["--import", `${FREEZE_POINT}?${query}`]);
      await run.reached(at, () => existsSync(mark) && isStopped(run.child.pid));
      return run;
    },

    /** Starts a run that notes in `sent()` each word whose prompt it writes to the agent. */
    startNotedRun: (words) => startRun(words, [], ["--import", `${NOTE_PROMPTS}?${r.books.path("sent")}`]),
    sent: () => r.books.text("sent").split("\n").slice(0, -1),

    /** Copies the agent's input to a file. Gives a function that lists the messages with a method. */
    tapAgent() {
      self.target = ["--", "sh", "-c", 'tee -a "$0" | "$@"', r.books.path("heard"), ...launch.command];
      return (method) => r.books.lines("heard").filter((message) => message.method === method);
    },
  };
  return self;
}
