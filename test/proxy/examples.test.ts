import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import { scriptedAgent } from "acp-retry/testing";

const pathOf = (name) => fileURLToPath(new URL(`../../examples/editor/${name}.mjs`, import.meta.url));

/** The agent dies after it has acted on the second of three prompts. */
function drive(t, name) {
  const { agent, effects, remove } = scriptedAgent([
    ["save", "act", "say"],
    ["save", "act", "crash"],
  ]);
  t.after(remove);
  const options = { input: "one\ntwo\nthree\n", encoding: "utf8", timeout: 90_000 };
  const { stdout, status } = spawnSync(
    process.execPath,
    [pathOf(name), agent.command, ...agent.args],
    options,
  );
  return { lines: stdout.trim().split("\n"), status, effects: effects() };
}

it("the SDK client loses its thread with its agent", (t) => {
  const { lines, effects } = drive(t, "before");
  assert.deepEqual(effects, ["one", "two"]);
  assert.ok(!lines.includes("Done: three"));
});

for (const name of ["after", "extension-host"]) {
  it(`${name}.mjs is told what is known, goes on, and exits`, (t) => {
    const { lines, status, effects } = drive(t, name);
    assert.deepEqual([status, effects], [0, ["one", "two", "three"]]);
    assert.match(
      lines.join("\n"),
      /^Done: one\s+\[acp-retry\] The agent exited .*\s+.*The agent had taken your message.*\nDone: three$/,
    );
  });
}
