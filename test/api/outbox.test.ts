import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { describe, it } from "node:test";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

describe("openOutbox", { concurrency: 3 }, () => {
  it("takes a repeated key as a no-op, and other content under it as an error", async (t) => {
    const r = rig(t);
    const outbox = await r.open();
    const [entry] = prompts("a1");
    await deliver(outbox, [entry, entry, entry]);
    assertHas(await outbox.send(entry), { state: "completed", text: "did a1" });
    await assert.rejects(outbox.send({ ...entry, prompt: "other" }), { code: "key-conflict" });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("reports each state and each live update, and never a replay", async (t) => {
    const r = rig(t);
    await r.run(prompts("a1"));
    const [states, texts] = [[], []];
    const outbox = await r.open({
      onChange: ({ key, state }) => states.push(`${key} ${state}`),
      onUpdate: ({ update }, key) => texts.push(`${key}: ${update.content.text}`),
    });
    await deliver(outbox, prompts("a2"));
    assert.deepEqual(states, ["a2 queued", "a2 sending", "a2 accepted", "a2 completed"]);
    assert.deepEqual(texts, ["a2: did a2"]);
  });

  it("delivers in spite of callbacks that throw", async (t) => {
    const r = rig(t);
    const outbox = await r.open({
      onUpdate: () => assert.fail("sync"),
      onChange: async () => assert.fail("async"),
    });
    assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "completed" });
    assert.match(r.warnings.join("\n"), /onUpdate threw: sync/);
    assert.match(r.warnings.join("\n"), /onChange threw: async/);
  });

  it("without an agent only stores, and hears when another process has delivered", async (t) => {
    const r = rig(t);
    const outbox = await r.open({ agent: undefined });
    await outbox.send(prompts("a1")[0]);
    const [record] = await Promise.all([outbox.settled("a1"), r.cli("run", ...r.target)]);
    assertHas(record, { state: "completed" });
    assert.deepEqual(await outbox.list({ state: "completed" }), [record]);
  });

  it("ends a wait when its signal aborts, and the turn goes on", async (t) => {
    const r = rig(t, { a1: [["await:go", "act", "say"]] });
    const outbox = await r.open();
    await outbox.send(prompts("a1")[0]);
    const aborter = new AbortController();
    const waiting = outbox.settled("a1", aborter.signal);
    aborter.abort();
    await assert.rejects(waiting, { name: "AbortError" });
    r.mark("go");
    assertHas(await outbox.settled("a1"), { state: "completed" });
    await assert.rejects(outbox.settled("nobody"), { code: "unknown-key" });
  });

  it("ends a wait when the run cannot go on", async (t) => {
    const r = rig(t, { needsLogin: true });
    assertHas((await deliver(await r.open(), prompts("a1"))).a1, { state: "queued", cause: "auth-required" });
  });

  it("on close lets the running turn end, leaves no process, and keeps the queue", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await:go", "act", "say"]] });
    const outbox = await r.open();
    for (const entry of prompts("a1", "a2")) await outbox.send(entry);
    await r.marked("running");
    const closed = outbox.close();
    r.mark("go");
    await closed;
    assert.deepEqual([r.effects(), r.alive()], [["a1"], []]);
    await assert.rejects(outbox.get("a1"), { code: "closed" });
    assertHas(await (await r.open()).settled("a2"), { state: "completed" });
  });

  it("talks to an agent behind the SDK's stream, and asks for a new one after a failure", async (t) => {
    const r = rig(t, { a1: [["save", "act", "die"]] });
    const agent = () => {
      const child = spawn(r.agent.command, r.agent.args);
      return ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    };
    const { a1, b1 } = await deliver(await r.open({ agent, db: ":memory:" }), prompts("a1", "b1"));
    assertHas(a1, { state: "interrupted", reason: "replay-present", cause: "link-closed" });
    assertHas(b1, { state: "completed" });
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });

  it("adds agent.env to the agent's environment", async (t) => {
    const r = rig(t);
    const agent = { command: "sh", args: ["-c", 'exec "$NODE_BINARY" "$@"', "sh", ...r.agent.args] };
    await deliver(
      await r.open({ agent: { ...agent, env: { NODE_BINARY: process.execPath } } }),
      prompts("a1"),
    );
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("refuses a wrong or misspelt option by name", async (t) => {
    const r = rig(t);
    for (const [options, message] of [
      [{ permission: "deny-all" }, /options.permission: no such option; did you mean permissions/],
      [{ concurrency: 0 }, /options.concurrency/],
      [{ agent: "gemini --acp" }, /options.agent: expected \{command/],
      [{ cwd: "/no/such/folder" }, /is not a folder/],
    ]) {
      await assert.rejects(r.open(options), { code: "bad-input", message });
    }
  });
});
