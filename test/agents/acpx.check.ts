import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { delimiter, join } from "node:path";
import { describe, it } from "node:test";
import { shellWord } from "../../src/base/shell-word.js";
import { assertHas, CLI, until } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { acpx, programFoldersOf } from "./installs.mjs";
import { answerFor, promptFor } from "./mock-model.js";
import { argumentsOf, childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

/** The codes on which acpx sends a prompt again. */
const RETRIED = [-32603, -32700];

/** Gives a function that runs acpx, with the proxy as its agent, which is told to fail a cut turn. That gives the exit code and the ACP messages. */
function acpxOn(s) {
  const [bin, nodeFolder] = programFoldersOf(acpx);
  const env = { ...s.env, PATH: [nodeFolder, s.env.PATH].join(delimiter) };
  const proxy = [process.execPath, CLI, "proxy", "--on-interrupted", "hold", ...s.target]
    .map(shellWord)
    .join(" ");
  const flags = ["--agent", proxy, "--approve-all", "--prompt-retries", "3", "--format", "json"];
  return (...args) =>
    new Promise((resolve) => {
      execFile(join(bin, "acpx"), [...flags, ...args], { cwd: s.project, env }, (error, stdout, stderr) => {
        const lines = stdout.split("\n").filter(Boolean);
        resolve({
          code: error?.code ?? 0,
          messages: lines.map((line) => JSON.parse(line)),
          log: stdout + stderr,
        });
      });
    });
}

const promptsIn = ({ messages }) => messages.filter(({ method }) => method === "session/prompt");

for (const agent of agentsMatching().filter(({ name }) => name === "gemini")) {
  describe(`acpx ${acpx.version}, through the proxy to ${agent.name} ${agent.version}`, () => {
    it(
      "retries nothing when the agent is killed after acting, and goes on in the session",
      slow,
      async (t) => {
        const s = await stage(t, agent);
        const client = acpxOn(s);
        const created = await client("sessions", "new");
        assert.equal(created.code, 0, created.log);
        const first = await client("prompt", promptFor("zero"));
        assert.equal(first.code, 0, first.log);

        s.model.stallAfter("one");
        const running = client("prompt", promptFor("one"));
        await until("the model to stall", () => s.model.requests.some(({ stalled }) => stalled));
        assert.deepEqual(s.effects(), ["zero", "one"]);
        const [proxy] = s.alive().filter((pid) => argumentsOf(pid)[1] === CLI);
        const victims = childrenOf(proxy).filter((pid) => argumentsOf(pid).includes("--acp"));
        assert.equal(victims.length, 1);
        signal(victims, "SIGKILL");

        const killed = await running;
        assert.notEqual(killed.code, 0, killed.log);
        assert.equal(promptsIn(killed).length, 1, killed.log);
        const { error } = killed.messages.find((message) => message.error);
        t.diagnostic(`acpx exited ${killed.code}, with error ${error.code}: ${error.message}`);
        assert.ok(!RETRIED.includes(error.code));
        assertHas(error.data["acp-retry"], { verdict: "incorporated", cause: "agent-exited" });

        const next = await client("prompt", promptFor("two"));
        assert.equal(next.code, 0, next.log);
        assert.ok(s.alive().includes(proxy), "the proxy brought the agent back, and not acpx");
        const sessions = [first, killed, next].flatMap(promptsIn).map(({ params }) => params.sessionId);
        assert.deepEqual(sessions, Array(3).fill(sessions[0]));
        const updates = next.messages.flatMap(({ params }) => params?.update ?? []);
        const chunks = updates.filter(({ sessionUpdate }) => sessionUpdate === "agent_message_chunk");
        assert.equal(
          chunks.map(({ content }) => content.text).join(""),
          answerFor("two"),
          "no replay is shown",
        );
        const { history } = s.model.requests.find(({ word }) => word === "two");
        assert.deepEqual(
          history.filter(({ type }) => type === "prompt").map(({ text }) => text),
          ["zero", "one", "two"].map(promptFor),
        );
        assert.deepEqual(s.effects(), ["zero", "one", "two"]);

        await client("sessions", "close");
        await until("every process to end", () => s.alive().length === 0);
      },
    );
  });
}
