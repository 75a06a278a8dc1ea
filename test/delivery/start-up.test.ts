import assert from "node:assert/strict";
import { mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

describe("starting an agent", { concurrency: 3 }, () => {
  it("ends the run after five failed starts, with the agent's last words, and blames no prompt", async (t) => {
    const r = rig(t, { initialize: [["always", "log:no config file", "exit:3"]] });
    const { a1, code, stderr } = await r.run(prompts("a1"));
    assertHas(a1, { state: "queued", cause: "start-failed", verdict: "safe-to-resend", attempts: 0 });
    assert.equal(code, 1);
    assert.equal(r.starts(), 5);
    assert.match(stderr, /code 3[\s\S]*\| no config file/);
    r.script({});
    assertHas((await r.run(prompts("a1"))).a1, { state: "completed", attempts: 1 });
  });

  it("names a command that is missing, and does not tie the outbox to it", async (t) => {
    const r = rig(t);
    const { code, stderr } = await r.cli("run", r.inbox(prompts("a1")), "--", "no-such-agent");
    assert.equal(code, 1);
    assert.match(stderr, /"no-such-agent" could not be started \(not found\)/);
    assert.equal((await r.run(prompts("a1"))).code, 0);
  });

  it("stops at once for a login, and logs in after every start when it has a method", async (t) => {
    const r = rig(t, { needsLogin: true, b1: [["save", "act", "say", "die"]] });
    const refused = await r.run(prompts("a1"));
    assertHas(refused.a1, { state: "queued", cause: "auth-required" });
    assert.equal(refused.code, 1);
    assert.equal(r.starts(), 1);
    const { a2 } = await r.run(prompts("b1", "a2"), "--auth", "api-key");
    assertHas(a2, { state: "completed" });
    assert.equal(r.received("authenticate").length, r.starts() - 1);
    assert.deepEqual(r.effects(), ["a1", "b1", "a2"]);
  });

  for (const [flags, message] of [
    [["--auth", "oauth"], /no login method "oauth".*api-key/],
    [["--mode", "yolo"], /no mode "yolo".*ask, plan, code/],
    [["--config", "model=huge"], /no value "huge".*small, large/],
  ]) {
    it(`sends nothing with ${flags.join(" ")}, which the agent lacks`, async (t) => {
      const r = rig(t);
      const { code, stderr } = await r.run(prompts("a1"), ...flags);
      assert.match(stderr, message);
      assert.equal(code, 1);
      assert.deepEqual(r.sent(), []);
    });
  }

  it("does not let conversations whose set-up fails starve the others", async (t) => {
    const r = rig(t, { turn: ["save", "mode:code", "say"] });
    await r.run(prompts("a1", "b1"));
    r.script({ "session/set_mode": [["always", "delay:100", "error:-32603"]] });
    const { a2, c1 } = await r.run(prompts("a2", "b2", "c1"));
    assertHas(a2, { state: "queued", cause: "start-failed" });
    assertHas(c1, { state: "completed" });
  });

  it("passes MCP servers to a new session and to a loaded one", async (t) => {
    const r = rig(t);
    writeFileSync(
      r.books.path("mcp.json"),
      '{"mcpServers": {"shop": {"command": "shop", "env": {"A": "1"}}}}',
    );
    for (const key of ["a1", "a2"]) await r.run(prompts(key), "--mcp-config", "mcp.json");
    const servers = [{ name: "shop", command: "shop", args: [], env: [{ name: "A", value: "1" }] }];
    for (const method of ["session/new", "session/load"]) {
      assert.deepEqual(
        r.received(method).map(({ params }) => params.mcpServers),
        [servers],
      );
    }
  });

  it("resumes without a replay when there is nothing to reconcile, and closes a lone session", async (t) => {
    const r = rig(t, { capabilities: { loadSession: true, sessionCapabilities: { resume: {}, close: {} } } });
    await r.run(prompts("a1"));
    const { solo } = await r.run(prompts("solo", "a2"));
    assert.equal(r.received("session/resume").length, 1);
    assert.equal(r.received("session/load").length, 0);
    assert.deepEqual(
      r.received("session/close").map(({ params }) => params.sessionId),
      [solo.sessionId],
    );
  });

  it("rejects, unsent, a prompt that the agent cannot take, and goes on", async (t) => {
    const r = rig(t);
    const image = { key: "image", prompt: [{ type: "image", data: "AA==", mimeType: "image/png" }] };
    const nowhere = { key: "nowhere", cwd: "gone", prompt: "nowhere" };
    mkdirSync(r.books.path("gone"));
    await (await r.open({ agent: undefined })).send(nowhere);
    rmdirSync(r.books.path("gone"));
    const records = await deliver(await r.open(), [image, nowhere, ...prompts("a1")]);
    for (const key of ["image", "nowhere"])
      assertHas(records[key], { state: "rejected", reason: "not-sent" });
    assert.deepEqual(r.sent(), ["a1"]);
  });

  it("keeps an outbox's prompts from another agent, until told to retarget", async (t) => {
    const r = rig(t);
    await r.run(prompts("a1"));
    const args = ["run", r.inbox(prompts("b1"))];
    await r.open({ agent: undefined }).then((outbox) => outbox.send(prompts("b1")[0]));
    const refused = await r.cli(...args, ...r.target, "production");
    assert.equal(refused.code, 2);
    assert.match(refused.stderr, /belongs to another agent[\s\S]*--retarget/);
    assert.deepEqual(r.sent(), ["a1"]);
    assert.equal((await r.cli(...args, "--retarget", ...r.target, "production")).code, 0);
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });
});
