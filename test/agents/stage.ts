// The rig, with a real agent and a mock model in place of the scripted agent.
import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { rig, until } from "../rig/rig.js";
import { folderOf } from "./catalog.mjs";
import { assertIsolated } from "./isolation.mjs";
import { EFFECTS, promptFor, startModel } from "./mock-model.js";
import { processesIn, signal } from "./processes.js";

export async function stage(t, agent) {
  assertIsolated();
  const bin = join(folderOf(agent), "node_modules", ".bin");
  assert.ok(existsSync(bin), `${agent.name} is not installed. Use: npm run test:agents`);

  // Before the rig's own hook, which removes the folder that the processes are known by.
  t.after(() => signal(processesIn(r.folder), "SIGKILL"));
  const r = rig(t);
  const model = await startModel(agent.api);
  t.after(model.close);

  const [home, tmp, project] = ["home", "tmp", "project"].map((name) => r.books.path(name));
  for (const folder of [home, tmp, project]) mkdirSync(folder);
  const launch = agent.prepare({ home, modelUrl: model.url });
  // The run gets the empty environment and hands it down, so the agent is started just as a user starts it.
  const env = {
    ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
    PATH: [bin, dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter),
    HOME: home,
    TMPDIR: tmp,
    ...launch.env,
  };

  const self = {
    model,
    cli: r.cli,
    effects: () => r.books.text(join("project", EFFECTS)).split("\n").slice(0, -1),
    alive: () => processesIn(r.folder),

    /** Starts a run of one conversation, with a prompt for each word. The word is also the key. */
    startRun(...words) {
      const inbox = r.inbox(words.map((key) => ({ key, conversation: "chat", prompt: promptFor(key) })));
      const flags = ["--format", "json", "--approve-all", "--cwd", project];
      const { child, output, done } = r.start(["run", inbox, ...flags, "--", ...launch.command], { env });
      return {
        child,
        /** The exit code, stderr, and each record under its key. */
        done: done.then(({ code, stderr, records }) => ({ code, stderr, ...records() })),
        stalled: () =>
          until("the model to get the command's result", () => {
            assert.equal(child.exitCode, null, `the run ended early:\n${output.stderr}`);
            return model.requests.some(({ stalled }) => stalled);
          }),
      };
    },

    run: (...words) => self.startRun(...words).done,
  };
  return self;
}
