import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, it } from "node:test";
import { shellWord } from "../../src/base/shell-word.js";
import { dropTerminalLogins } from "../../src/cli/terminal-login.js";
import { CLI } from "../rig/rig.js";
import { editor, statefulRig } from "./editor.js";

describe("a terminal login through the proxy", () => {
  for (const protocol of [1, 2]) {
    it(`runs the agent with the method's arguments and variables, v${protocol}`, async (t) => {
      const r = statefulRig(t);
      const [method, other] = (await editor(r, protocol)).greeting.authMethods;
      assert.equal(other.env, undefined);
      const env =
        protocol === 1 ? method.env : Object.fromEntries(method.env.map(({ name, value }) => [name, value]));
      const login = r.start(["proxy", ...r.target, ...method.args], { env });
      login.child.stdin.write("my code\n");
      assert.equal((await login.done).code, 0);
      assert.deepEqual(r.books.lines("logins"), [{ typed: "my code", region: "eu", isTerminal: false }]);
    });
  }

  it("gives the agent the terminal, and the editor its exit code", {
    skip: process.platform !== "linux",
  }, (t) => {
    const r = statefulRig(t);
    const line = [process.execPath, CLI, "proxy", ...r.target, "--login", "7"].map(shellWord).join(" ");
    const { status } = spawnSync("script", ["-qec", line, "/dev/null"], { input: "my code\n" });
    assert.deepEqual([status, r.books.lines("logins")], [7, [{ typed: "my code", isTerminal: true }]]);
  });

  it("is not offered for an agent that has no command here", () => {
    const authMethods = [{ id: "tui", type: "terminal" }, { id: "key" }];
    assert.deepEqual(dropTerminalLogins({ authMethods }), { authMethods: [{ id: "key" }] });
  });
});
