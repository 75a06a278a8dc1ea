// Each agent in its default settings, with no flag but --approve-all, and a model that always asks for its call again.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, watch, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { assertHas, CLI, until } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, commandFor, EFFECTS, promptFor } from "./mock-model.js";
import { argumentsOf, childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

const MCP_SERVER = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));

const waiting = (mark) => `echo > ${mark}; until [ -e gate ]; do sleep 0.05; done`;

/** It says that it has started, and waits for the gate. It prints before it acts, so a broken pipe would stop it. */
const gated = (word, mark = "started") => ({
  type: "command",
  text: `${waiting(mark)}; expr 4200 + 42; ${commandFor(word)}`,
});

async function play(t, agent) {
  const s = await stage(t, agent, { asks: false });
  const inProject = (name) => join(s.project, name);
  return Object.assign(s, {
    inProject,
    started: (run, mark = "started") => run.reached(mark, () => existsSync(inProject(mark))),
    openGate: () => writeFileSync(inProject("gate"), ""),
    write(path, text) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    },
    /** Kills the agent's whole process group, and lets the work go on only once the agent is gone. */
    async killAgent(run) {
      const [top] = childrenOf(run.child.pid);
      signal([-top], "SIGKILL");
      await until("the agent to die", () => !s.alive().includes(top));
      writeFileSync(inProject("gate"), "");
    },
  });
}

function assertFinished(s, { code, stderr, one }, effects = ["one"]) {
  assert.deepEqual(s.effects().sort(), effects, stderr);
  assert.equal(code, 0, stderr);
  assert.deepEqual([one.state, one.attempts], ["completed", 2], `${one.state}, ${one.attempts}: ${stderr}`);
  assert.ok(one.text.endsWith(answerFor("one")), one.text);
  assert.deepEqual(s.alive(), []);
}

async function assertHeld(s, { code, stderr, one }, why) {
  assert.equal(code, 6, stderr);
  assertHas(one, { state: "interrupted", attempts: 1 });
  assert.ok(s.effects().length <= 1);
  assert.match((await s.cli("show", "one")).stdout, why);
}

const lastRequest = (s, type) =>
  s.model.requests.at(-1).history.findLast((entry) => entry.type === type).text;

for (const agent of agentsMatching()) {
  const is = (name) => agent.name.startsWith(name);

  for (const protocol of agent.protocols) {
    const flags = protocol === 1 ? [] : ["--protocol", "2"];

    describe(`${agent.name} ${agent.version} on v${protocol}: a turn finishes once after a SIGKILL`, () => {
      it("when the model has been called", slow, async (t) => {
        const s = await play(t, agent);
        s.model.stallBefore("one");
        const run = s.startRun(["one"], ...flags);
        await run.stalled();
        await s.killAgent(run);
        assertFinished(s, await run.done);
      });

      it("in mid-command", async (t) => {
        const s = await play(t, agent);
        s.model.insist("one", gated("one"));
        const run = s.startRun(["one"], ...flags);
        await s.started(run);
        await s.killAgent(run);
        assertFinished(s, await run.done);
        assert.match(lastRequest(s, "result"), /already ran.*4242/);
      });

      it("after the command's result", slow, async (t) => {
        const s = await play(t, agent);
        s.model.stallAfter("one");
        const run = s.startRun(["one"], ...flags);
        await run.stalled();
        await s.killAgent(run);
        assertFinished(s, await run.done);
      });

      it("of the run itself, in mid-command", slow, async (t) => {
        const s = await play(t, agent);
        s.model.insist("one", gated("one"));
        const first = s.startRun(["one"], ...flags);
        await s.started(first);
        const [top] = childrenOf(first.child.pid);
        first.child.kill("SIGKILL");
        await first.done;
        const second = s.startRun(["one"], ...flags);
        await second.reached("the old agent to end", () => !s.alive().includes(top));
        s.openGate();
        assertFinished(s, await second.done);
      });
    });
  }

  describe(`${agent.name} ${agent.version}: a turn finishes once after a SIGKILL`, () => {
    it("in mid-edit", slow, async (t) => {
      const s = await play(t, agent);
      const path = s.inProject(EFFECTS);
      writeFileSync(path, "END\n");
      s.model.insist("one", ...(is("claude") ? [{ type: "read", path }] : []), {
        type: "edit",
        path,
        text: "one",
      });
      // On a busy machine the kill can come late, and must still find the turn open.
      s.model.stallWhen("one", () => s.effects().includes("one"));
      const run = s.startRun(["one"]);
      await run.reached("the agent", () => s.model.requests.length > 0);
      const [top] = childrenOf(run.child.pid);
      await new Promise((resolve) => {
        const check = () => s.effects().includes("one") && resolve(signal([-top], "SIGKILL"));
        const watcher = watch(s.project, check);
        t.after(() => watcher.close());
        void run.done.then(resolve);
        check();
      });
      s.model.stallWhen("one", () => false);
      assertFinished(s, await run.done, ["END", "one"]);
      assert.match(lastRequest(s, "result"), /already ran/);
    });

    it("in an MCP call", slow, async (t) => {
      const s = await play(t, agent);
      const books = { command: process.execPath, args: [MCP_SERVER, s.inProject(EFFECTS)] };
      writeFileSync(join(s.tmp, "mcp.json"), JSON.stringify({ mcpServers: { books } }));
      s.model.insist("one", { type: "mcp", text: "one", gated: true });
      const run = s.startRun(["one"], "--mcp-config", join(s.tmp, "mcp.json"));
      await s.started(run);
      await s.killAgent(run);
      assertFinished(s, await run.done);
    });

    it("in a sub-agent's command", slow, async (t) => {
      const s = await play(t, agent);
      // Codex does not wait for a sub-agent, so its model has to.
      const wait = is("codex") ? [{ type: "command", text: waiting("waits") }] : [];
      s.model.insist("one", { type: "delegate", text: promptFor("inner") }, ...wait);
      s.model.insist("inner", gated("inner"));
      // In its default mode Gemini's policy denies a sub-agent that can act.
      const run = s.startRun(["one"], ...(is("gemini") ? ["--mode", "yolo"] : []));
      await s.started(run);
      if (is("codex")) await s.started(run, "waits");
      await s.killAgent(run);
      assertFinished(s, await run.done, ["inner"]);
    });

    it("with two calls in one reply", slow, async (t) => {
      const s = await play(t, agent);
      s.model.insist("one", { calls: [gated("left"), gated("right", "second")] });
      const run = s.startRun(["one"]);
      await s.started(run);
      // The others make calls that write one after the other.
      if (is("codex") || is("opencode")) await s.started(run, "second");
      await s.killAgent(run);
      assertFinished(s, await run.done, ["left", "right"]);
    });
  });

  describe(`${agent.name} ${agent.version}: nothing acts twice after a SIGKILL`, () => {
    async function killInCommand(s, call = gated("one"), before = () => {}) {
      s.model.insist("one", call);
      const run = s.startRun(["one"]);
      await s.started(run);
      before();
      await s.killAgent(run);
      return run.done;
    }

    it("that takes the keeper too", slow, async (t) => {
      const s = await play(t, agent);
      const keepers = () =>
        s.alive().filter((pid) => argumentsOf(pid).some((word) => word.endsWith("/bin/keeper")));
      const result = await killInCommand(s, gated("one"), () => {
        // Stopped, the agent cannot take the keeper's death for the command's end, and finish the turn.
        signal(
          s.alive().filter((pid) => !argumentsOf(pid).includes(CLI)),
          "SIGSTOP",
        );
        signal(keepers(), "SIGKILL");
      });
      await assertHeld(s, result, /the result of "echo > started.*is not known/);
    });

    it("behind a wrapper that empties the environment", slow, async (t) => {
      const s = await play(t, agent);
      const variables = Object.entries(s.env).flatMap(([name, value]) =>
        value === undefined ? [] : `${name}=${value}`,
      );
      s.target = ["--agent", agent.name.split("-")[0], "--", "env", "-i", ...variables, ...s.command];
      const result = await killInCommand(s);
      // Claude's hooks come with the session, and a command with no keeper may yet be reported by them.
      if (result.code === 0) assertFinished(s, result);
      else await assertHeld(s, result, /was not witnessed|is not known/);
    });

    if (is("claude")) {
      it("with its hooks off", slow, async (t) => {
        const s = await play(t, agent);
        s.write(join(s.home, ".claude", "settings.json"), '{"disableAllHooks": true}');
        await assertHeld(s, await killInCommand(s), /was not witnessed.*disableAllHooks/);
      });
    }

    if (is("codex")) {
      it("in a sandboxed command, which dies with it", slow, async (t) => {
        const s = await play(t, agent);
        await assertHeld(s, await killInCommand(s, { ...gated("one"), sandboxed: true }), /is not known/);
      });

      it("after a sandboxed command's result, and the turn finishes", slow, async (t) => {
        const s = await play(t, agent);
        // The sandbox keeps this folder read-only, and ACP does not show a command that it stops.
        mkdirSync(s.inProject(".git"));
        const refused = { type: "command", text: "mkdir .git/x", sandboxed: true };
        s.model.insist("one", refused, { type: "command", text: commandFor("one"), sandboxed: true });
        s.model.stallWhen("one", () => s.effects().length > 0);
        const run = s.startRun(["one"]);
        await run.stalled();
        s.model.stallWhen("one", () => false);
        await s.killAgent(run);
        assertFinished(s, await run.done);
      });
    }
  });

  describe(`${agent.name} ${agent.version}: a user's deny rule`, () => {
    const RULES = {
      "claude-agent-acp": [".claude/settings.json", '{"permissions": {"deny": ["Bash(touch:*)"]}}'],
      "codex-acp": [".codex/rules/own.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")'],
      opencode: [
        ".config/opencode/opencode.json",
        '{"$schema": "https://opencode.ai/config.json", "permission": {"bash": {"*": "allow", "touch *": "deny"}}}',
      ],
      gemini: [
        ".gemini/policies/own.toml",
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 500\n',
      ],
    };

    it("still denies, costs no hold, and its file stays as it was", slow, async (t) => {
      const s = await play(t, agent);
      const [name, rule] = RULES[agent.name];
      s.write(join(s.home, name), rule);
      s.model.insist("one", { type: "command", text: "touch forbidden" }, gated("one"));
      const run = s.startRun(["one"]);
      await s.started(run);
      await s.killAgent(run);
      assertFinished(s, await run.done);
      assert.equal(existsSync(s.inProject("forbidden")), false);
      assert.equal(readFileSync(join(s.home, name), "utf8"), rule);
    });
  });
}
