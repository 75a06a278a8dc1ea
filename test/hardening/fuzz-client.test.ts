import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { openOutbox, verdictOf, withRetry } from "../../src/index.js";
import { endOf, pair } from "./ends.js";
import { picks, runs, spoiler } from "./mutants.js";
import { agentSamples, clientSamples, greeting, text, update } from "./samples.js";
import { willingAgent } from "./willing-agent.mjs";

const SAFE = { verdict: "safe-to-resend", reason: "agent-rejected", cause: "agent-error", transient: true };

const plan = fc.record({
  protocol: fc.constantFrom(1, 2),
  chatter: picks,
  ending: fc.constantFrom("answer", "error", "refusal"),
  spoilEnding: spoiler,
  spoilSession: spoiler,
});

/** It acts on each prompt and says so. Then it babbles, ends the turn in some spoilt way, and hangs up. */
function babbler({ protocol, chatter, ending, spoilEnding, spoilSession }, effects) {
  const modes = { currentModeId: "a", availableModes: [{ id: "a" }] };
  const endings = {
    answer: { result: { stopReason: "end_turn", messageId: "m" } },
    error: { error: { code: -32603, message: "failed", data: { details: "d" } } },
    refusal: { error: { code: 429, message: "no", data: { "acp-retry": SAFE } } },
  };
  return () => {
    const [near, far] = pair();
    const agent = endOf(far, ({ id, method, params }) => {
      if (id === undefined || method === undefined) return;
      if (method === "initialize") return agent.send({ id, result: greeting(protocol) });
      if (method !== "session/prompt") {
        agent.send({
          id,
          result: { ...spoilSession({ modes, configOptions: [{ id: "o" }] }), sessionId: "s" },
        });
        if (params.replayFrom) agent.write(update("s", { sessionUpdate: "replay_complete" }));
        return;
      }
      effects.push(params.prompt);
      agent.write(update("s", { sessionUpdate: "user_message_chunk", messageId: "m", content: text("go") }));
      agent.write(update("s", { sessionUpdate: "agent_message_chunk", content: text("done") }));
      for (const message of chatter(agentSamples("s"))) agent.write(message);
      agent.write(spoilEnding({ jsonrpc: "2.0", id, ...endings[ending] }));
      void agent.close();
    });
    void agent.ended.then(agent.close);
    return near;
  };
}

test("an outbox settles a prompt that was acted on, and never resends it, whatever its agent says", async () => {
  const property = fc.asyncProperty(plan, async (given) => {
    const effects = [];
    const outbox = await openOutbox({
      db: ":memory:",
      agent: babbler(given, effects),
      protocol: given.protocol,
      permissions: "approve-all",
      onWarning: () => {},
    });
    await outbox.send({ key: "k", prompt: "go" });
    const record = await outbox.settled("k").finally(() => outbox.close());
    assert.deepEqual([effects.length, record.verdict], [1, "incorporated"]);
    if (given.ending !== "answer") assert.notEqual(record.state, "completed");
  });
  await fc.assert(property, runs(100));
});

test("withRetry answers a prompt that was acted on, and never calls it safe, whatever its agent says", async () => {
  const property = fc.asyncProperty(plan, async (given) => {
    const effects = [];
    const warnings = [];
    const client = endOf(
      withRetry(babbler(given, effects), { onWarning: (w) => warnings.push(w) }),
      (asked) => {
        if (asked.method !== undefined && asked.id !== undefined)
          client.send({
            id: asked.id,
            ...given.spoilSession({ result: { outcome: { optionId: "allow_once" } } }),
          });
      },
    );
    await client.request("hello", "initialize", { protocolVersion: given.protocol });
    await client.request("new", "session/new", { cwd: "/", mcpServers: [] });
    const reply = await client.request("go", "session/prompt", { sessionId: "s", prompt: [text("go")] });
    await client.close();
    assert.equal(effects.length, 1);
    assert.notEqual(verdictOf(reply.error).verdict, "safe-to-resend");
    assert.deepEqual(
      warnings.filter((warning) => warning.startsWith("failed on")),
      [],
    );
  });
  await fc.assert(property, runs(100));
});

test("withRetry sends no more prompts than it was given, and goes on, whatever its caller sends", async () => {
  const property = fc.asyncProperty(picks, async (pick) => {
    const ran = [];
    const connect = () => {
      const [near, far] = pair();
      const agent = endOf(far, willingAgent({ send: (m) => agent.write(m), ran: (p) => ran.push(p) }));
      void agent.ended.then(agent.close);
      return near;
    };
    const client = endOf(withRetry(connect, { onWarning: () => {} }));
    await client.request("hello", "initialize", { protocolVersion: 1 });
    const { sessionId } = (await client.request("new", "session/new", { cwd: "/" })).result;
    const sent = pick(clientSamples(sessionId, "k"));
    for (const message of sent) client.write(message);
    const { result } = await client.request("last", "session/prompt", { sessionId, prompt: [text("last")] });
    await client.close();
    assert.deepEqual(result, { stopReason: "end_turn" });
    assert.ok(ran.length <= 1 + sent.flat().filter((message) => message?.method === "session/prompt").length);
  });
  await fc.assert(property, runs(100));
});
