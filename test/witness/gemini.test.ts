import assert from "node:assert/strict";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Calls } from "../../src/witness/calls.js";
import { GeminiWatcher } from "../../src/witness/gemini-watcher.js";
import { Sessions } from "../../src/witness/sessions.js";
import { scratch } from "./client.js";

test("a write that changes nothing is not reported as work, which would release a guarded call", async (t) => {
  const { cwd } = scratch(t);
  const [spool, path] = [join(cwd, "spool"), join(cwd, "note")];
  mkdirSync(join(spool, "calls"), { recursive: true });
  const statuses = [];
  const client = {
    agentIsWell: true,
    request: async () => ({ run: true }),
    notify: (_method, { status }) => statuses.push(status),
  };
  const sessions = new Sessions();
  const session = sessions.add("s", cwd, new Set());
  const watcher = new GeminiWatcher(() => ({}), sessions, new Calls(spool, client));
  for (const text of ["", "one", "one", "two"]) {
    await watcher.write(session, path, text, null);
    await nextTurn();
    assert.equal(readFileSync(path, "utf8"), text);
  }
  assert.deepEqual(statuses, ["completed", "completed", "not-run", "completed"]);
});

test("a command that reaches the shell after its turn was cancelled does not run as nobody's", async (t) => {
  const { cwd } = scratch(t);
  const spool = join(cwd, "spool");
  mkdirSync(join(spool, "calls"), { recursive: true });
  const client = {
    agentIsWell: true,
    request: async () => ({ run: false, message: "A repeat." }),
    notify() {},
  };
  const [sessions, calls] = [new Sessions(), new Calls(spool, client)];
  const watcher = new GeminiWatcher(() => ({}), sessions, calls);
  const session = sessions.add("s", cwd, new Set());
  session.turn.state = "open";
  const call = { sessionUpdate: "tool_call", toolCallId: "t", kind: "execute", title: "./refund" };
  watcher.toolCall(session, { ...call, status: "in_progress" });
  calls.cancel(session.turn);
  assert.match(await watcher.shell({ cwd, text: "./refund", lifeline: "1" }), /^refuse\n/);
});
