import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { runAction } from "../../src/acp/run-action.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

const EXAMPLE = fileURLToPath(new URL("../../examples/witnessed-agent.mjs", import.meta.url));
const CALL = { sessionId: "s", kind: "execute", title: "deploy", input: {} };

test("the example agent dies after its refund, and the prompt finishes with that one refund", async (t) => {
  const r = rig(t);
  const agent = {
    command: "sh",
    args: ["-c", `cd "$0" && exec "$1" "$2" crash`, r.folder, process.execPath, EXAMPLE],
  };
  const { a1 } = await deliver(await r.open({ agent }), prompts("a1"));
  assertHas(a1, { state: "completed", attempts: 2 });
  assert.match(a1.text, /already ran.*Done: a1/);
  assert.equal(readFileSync(r.books.path("refunds.txt"), "utf8"), "a1\n");
});

test("work runs only on a yes, or for a client that does not know the extension", async () => {
  const ranWith = async (request) => {
    let ran = false;
    await runAction({ request, notify: async () => {} }, CALL, () => {
      ran = true;
    });
    return ran;
  };
  const answers = [
    async () => ({ run: true }),
    () => Promise.reject({ code: -32601 }),
    async () => ({ run: false, message: "no" }),
    async () => ({}),
    () => Promise.reject(new Error("closed")),
  ];
  assert.deepEqual(await Promise.all(answers.map(ranWith)), [true, true, false, false, false]);
});

test("an exit code or a thrown error is reported as a failure", async () => {
  const results = [];
  const client = {
    request: async () => ({ run: true }),
    notify: async (_method, result) => void results.push(result),
  };
  await runAction(client, CALL, () => ({ exitCode: 3 }));
  await assert.rejects(
    runAction(client, CALL, () => Promise.reject(new Error("declined"))),
    /declined/,
  );
  assert.deepEqual(
    results.map(({ status, exitCode, output }) => [status, exitCode, output]),
    [
      ["failed", 3, ""],
      ["failed", undefined, "declined"],
    ],
  );
});
