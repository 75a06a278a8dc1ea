// A sub-agent that was never announced is the only running turn's from its first request, on every route.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { failingLink } from "../../src/testing/index.js";
import { editor, errorIn } from "../proxy/editor.js";
import { stopReasonOf } from "../rig/raw-client.js";
import { assertHas, call, deliver, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const DEPLOY = { sessionId: "child", toolCallId: "deploy" };
const RESULT = { method: "_acp-retry/action_result", params: { ...DEPLOY, status: "completed" } };
const CHILD_ACTS = [
  call("_acp-retry/action", { ...DEPLOY, kind: "execute", title: "deploy", input: "deploy" }),
  `print:${JSON.stringify({ jsonrpc: "2.0", ...RESULT })}\n`,
];
const CRASHES = { actions: true, a1: [["save", ...CHILD_ACTS, "die"], ["say"]] };

describe("the result of an unannounced sub-agent's action", { concurrency: 2 }, () => {
  for (const protocol of [1, 2])
    it(`lets the proxy finish a crashed turn on v${protocol}`, async (t) => {
      const r = rig(t, CRASHES);
      const e = await editor(r, protocol);
      const reply = await e.type(await e.newSession({ cwd: r.folder }), "a1");
      assert.deepEqual([errorIn(reply), stopReasonOf(reply)], [undefined, "end_turn"]);
    });
});

it("shows all of a rejoined turn, though its ledger does not replay such a sub-agent's updates", async (t) => {
  const update = { sessionUpdate: "agent_thought_chunk", content: { type: "text", text: "hm" } };
  const thought = { jsonrpc: "2.0", method: "session/update", params: { sessionId: "child", update } };
  const thinks = `print:${JSON.stringify(thought)}\n`;
  const r = rig(t, {
    actions: true,
    a1: [["save", ...CHILD_ACTS, "say:one", "await:one", thinks, "await:hm", "say:two"]],
  });
  const server = await serve(r);
  const shown = [];
  let isCut = false;
  const cutsAtTwo = (message) => {
    if (isCut || message.params?.update?.content?.text !== "two") return false;
    isCut = true;
    return "cut-before";
  };
  const outbox = await r.open({
    agent: async () => failingLink(await server.dial(), cutsAtTwo),
    onUpdate({ update }) {
      shown.push(update.content.text);
      r.mark(update.content.text);
    },
  });
  assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "completed" });
  assert.deepEqual(shown, ["one", "hm", "two"]);
});

it("does not complete a turn when a ledger has no one client to ask about such a sub-agent's action", async (t) => {
  const r = rig(t, {
    actions: true,
    a1: [["save", "await:b1", CHILD_ACTS[0], "mark:asked", "say"]],
    b1: [["save", "mark:b1", "await:asked", "say"]],
  });
  const options = { db: ":memory:", agent: undefined, connect: (await serve(r)).address };
  const [{ a1 }] = await Promise.all(
    prompts("a1", "b1").map(async (prompt) =>
      deliver(await r.open({ ...options, onInterrupted: "hold" }), [prompt]),
    ),
  );
  assert.ok(r.books.lines("replies")[0].error);
  assertHas(a1, { state: "interrupted" });
});
