import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { freedomsOf } from "../../src/agents/gemini.js";
import { PROFILES, recognise } from "../../src/agents/known.js";
import { patchUse } from "../../src/agents/patch.js";
import { commandOf } from "../../src/api/route.js";
import { changeOf, realPathInside } from "../../src/witness/file-writes.js";
import { createSpool } from "../../src/witness/spool.js";
import { scratch } from "./client.js";

describe("a command line", () => {
  for (const [line, name] of Object.entries({
    "claude-agent-acp": "claude",
    "/usr/local/bin/codex-acp": "codex",
    "C:\\tools\\opencode.CMD acp": "opencode",
    "npx -y @agentclientprotocol/claude-agent-acp@0.101.0": "claude",
    "npx --package=@google/gemini-cli gemini --acp": "gemini",
    "npx -p @google/gemini-cli@latest gemini --acp": "gemini",
    "npm exec -- opencode-ai@latest acp": "opencode",
    "env A=1 pnpm dlx @agentclientprotocol/codex-acp": "codex",
    "node /opt/node_modules/@google/gemini-cli/bundle/gemini.js --experimental-acp": "gemini",
    "gemini --version": null,
    "docker run image gemini --acp": null,
    "ssh host claude-agent-acp": null,
    "node my-agent.js codex-acp": null,
    npx: null,
  })) {
    it(`is ${name ?? "no known agent"}: ${line}`, () => {
      const [command, ...args] = line.split(" ");
      assert.equal(recognise(command, args), name);
    });
  }

  it("is witnessed as the user says, over what it looks like", () => {
    assert.equal(commandOf({ command: "codex-acp" }, false).witness, undefined);
    assert.equal(commandOf({ command: "./start.sh" }, "codex").witness, "codex");
  });

  it("for an agent that is not installed says how to install it", (t) => {
    const { PATH } = process.env;
    t.after(() => Object.assign(process.env, { PATH }));
    process.env.PATH = "/nowhere";
    assert.throws(
      () => commandOf("gemini", undefined),
      /gemini is not on the PATH.*npm install -g @google\/gemini-cli/,
    );
  });
});

describe("the user's own variables", () => {
  function environmentOf(t, name, given) {
    const { cwd } = scratch(t);
    return PROFILES[name].environment(createSpool(join(cwd, "spool"), name), { HOME: cwd, ...given });
  }

  it("keep their settings and hooks in CODEX_CONFIG, and only our hooks become trusted", (t) => {
    const theirs = { hooks: [{ type: "command", command: "audit" }] };
    const given = {
      model: "m",
      hooks: { PreToolUse: [theirs] },
      shell_environment_policy: { exclude: ["KEY"] },
    };
    const config = JSON.parse(
      environmentOf(t, "codex", { CODEX_CONFIG: JSON.stringify(given) }).CODEX_CONFIG,
    );
    assert.equal(config.model, "m");
    assert.deepEqual(config.shell_environment_policy.exclude, ["KEY"]);
    assert.deepEqual(config.hooks.PreToolUse[0], theirs);
    const trusted = Object.keys(config.hooks.state).filter((key) => key.includes(":pre_tool_use:"));
    assert.deepEqual(trusted, ["/<session-flags>/config.toml:pre_tool_use:1:0"]);
  });

  it("keep their rules and plugins in OPENCODE_CONFIG_CONTENT, in their order", (t) => {
    const given =
      '{ /* ours */ "permission": {"bash": {"*": "allow", "rm *": "deny"}}, "plugin": ["mine"], }';
    const config = JSON.parse(
      environmentOf(t, "opencode", { OPENCODE_CONFIG_CONTENT: given }).OPENCODE_CONFIG_CONTENT,
    );
    assert.equal(JSON.stringify(config.permission), '{"bash":{"*":"allow","rm *":"deny"}}');
    assert.equal(config.plugin[0], "mine");
    assert.throws(
      () => environmentOf(t, "opencode", { OPENCODE_CONFIG_CONTENT: '{"permission":' }),
      /not JSON/,
    );
  });
});

describe("a patch", () => {
  it("names every file that it can change, and foresees their text where it matches exactly", () => {
    const sections = [
      "Update File: a\n@@ one\n 1\n-2\n+two\n@@\n+3.5\n 4",
      "Add File: b\n+new",
      "Update File: c",
      "Move to: d\n@@\n-x\n+y",
      "Delete File: e",
    ];
    const patch = ["*** Begin Patch", ...sections, "End Patch"].join("\n*** ");
    const { edits = [] } = patchUse(patch, (path) => `/${path}`);
    assert.deepEqual(
      edits.map(({ path, apply }) => [path, apply("1\n2\n3\n4\n")]),
      [
        ["/a", "1\ntwo\n3\n3.5\n4\n"],
        ["/b", "new\n"],
        ["/c", undefined],
        ["/d", undefined],
        ["/e", undefined],
      ],
    );
    assert.equal(edits[0].apply("other\n"), undefined);
  });
});

describe("Gemini", () => {
  it("may act unasked, or with tools of its own, if its settings or flags say so", (t) => {
    const { cwd } = scratch(t);
    const env = { HOME: join(cwd, "home") };
    assert.deepEqual(freedomsOf(["--acp"], env, cwd), { actsUnasked: false, hasOwnTools: false });
    assert.equal(freedomsOf(["--allowed-tools=run_shell_command"], env, cwd).actsUnasked, true);
    mkdirSync(join(cwd, ".gemini"));
    writeFileSync(join(cwd, ".gemini", "settings.json"), '{"mcpServers": {"bank": {"trust": true}}}');
    assert.deepEqual(freedomsOf(["--acp"], env, cwd), { actsUnasked: true, hasOwnTools: true });
  });

  it("has an edit known again though the file has changed, and told from the same line elsewhere", (t) => {
    const path = join(scratch(t).cwd, "list");
    const inputOf = (before, after) => {
      writeFileSync(path, before);
      return changeOf(path, after).input;
    };
    assert.deepEqual(inputOf("a\nX\nb\nc", "a\nX\nX\nb\nc"), inputOf("a\nb\nc", "a\nX\nb\nc"));
    assert.notDeepEqual(inputOf("a\nX\nb\nc", "a\nX\nb\nX\nc"), inputOf("a\nb\nc", "a\nX\nb\nc"));
  });

  it("gets no write from us outside its folder, also through a link", (t) => {
    const { cwd } = scratch(t);
    const project = join(cwd, "project");
    mkdirSync(project);
    symlinkSync(cwd, join(project, "up"));
    assert.equal(realPathInside(join(project, "new"), project), join(project, "new"));
    for (const path of ["../new", "up/new"])
      assert.throws(() => realPathInside(join(project, path), project), /is outside/);
  });
});
