// The official SDK on either side of the extension.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable, Writable } from "node:stream";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import * as v1 from "@agentclientprotocol/sdk";
import { createNodeHttpHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import * as v2 from "@agentclientprotocol/sdk/experimental/v2";
import { withLedger } from "../../src/index.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";
import { cutAt } from "../rig/serving.js";

const example = (name) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
const text = (words) => ({ type: "text", text: words });

/** An agent on the SDK's v2, which checks each message against its schema. */
function v2Agent(effects) {
  return v2
    .agent({ name: "v2" })
    .onRequest("initialize", () => ({
      protocolVersion: 2,
      info: { name: "v2", version: "1" },
      capabilities: { session: {} },
    }))
    .onRequest("session/new", () => ({ sessionId: crypto.randomUUID() }))
    .onRequest("session/resume", () => ({}))
    .onRequest("session/prompt", ({ params: { sessionId, prompt }, client }) => {
      const update = (fields) => client.notify("session/update", { sessionId, update: fields });
      const messageId = crypto.randomUUID();
      void (async () => {
        await update({ sessionUpdate: "state_update", state: "running" });
        await update({ sessionUpdate: "user_message", messageId, content: prompt });
        const subject = { type: "command", command: prompt[0].text, cwd: "/" };
        const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
        const { outcome } = await client.request("session/request_permission", {
          sessionId,
          title: "Run",
          subject,
          options,
        });
        if (outcome.optionId === "yes") effects.push(prompt[0].text);
        await update({ sessionUpdate: "agent_message_chunk", messageId: "m", content: text("draft") });
        await update({ sessionUpdate: "agent_message", messageId: "m", content: [text("final")] });
        await update({ sessionUpdate: "state_update", state: "idle", stopReason: "end_turn" });
      })();
      return { messageId };
    });
}

function pipe() {
  const [up, down] = [new TransformStream(), new TransformStream()];
  return [
    { writable: up.writable, readable: down.readable },
    { writable: down.writable, readable: up.readable },
  ];
}

describe("with the official SDK", { concurrency: 2 }, () => {
  it("a plain client works with the example ledger agent", async (t) => {
    const r = rig(t);
    const child = spawn(process.execPath, [example("ledger-agent.mjs")], { cwd: r.folder });
    const stream = v1.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    const { stopReason } = await v1.client({ name: "plain" }).connectWith(stream, async (agent) => {
      await agent.request("initialize", { protocolVersion: 1 });
      const { sessionId } = await agent.request("session/new", { cwd: r.folder, mcpServers: [] });
      return agent.request("session/prompt", { sessionId, prompt: [text("Refund")] });
    });
    assert.deepEqual([stopReason, r.books.text("refunds.txt")], ["end_turn", "Refund (no key)\n"]);
    child.stdin.end();
    assert.deepEqual(await once(child, "exit"), [0, null], "it exits when its client has left");
  });

  for (const name of ["agent.mjs", "ledger-agent.mjs"]) {
    it(`our client works with the example ${name}, also when it asks for v2`, async (t) => {
      const r = rig(t);
      const flags = ["--approve-all", "--protocol", "2", "--format", "quiet"];
      const { stdout } = await r.cli(
        "run",
        r.inbox(prompts("a1", "a2")),
        ...flags,
        "--",
        process.execPath,
        example(name),
      );
      assert.equal(stdout, "Done: a1\nDone: a2\n");
      assert.equal(/^a1 \([\w-]{36}\)/.test(r.books.text("refunds.txt")), name === "ledger-agent.mjs");
    });
  }

  it("a v2 agent in this process keeps its turn going when the link is cut, and the next link joins it", async (t) => {
    const r = rig(t);
    const effects = [];
    const counter = { at: 9, count: 0 };
    const agent = () => {
      const [near, far] = pipe();
      v2Agent(effects).connect(withLedger(far, { db: r.books.path("ledger.db") }));
      return cutAt(near, counter);
    };
    const outbox = await r.open({ agent, protocol: 2, permissions: "approve-all" });
    assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "completed", text: "final", attempts: 1 });
    assert.deepEqual(effects, ["a1"]);
    assert.match((await r.cli("show", "a1")).stdout, /the ledger says: running[\s\S]*execute granted: a1/);
  });

  it("--connect reaches an agent on the SDK's HTTP transport, with its token", async (t) => {
    const r = rig(t);
    const effects = [];
    const db = r.books.path("ledger.db");
    const acp = new AcpServer({
      agent: { connect: (stream) => v2Agent(effects).connect(withLedger(stream, { db })) },
    });
    const handle = createNodeHttpHandler(acp);
    const server = createServer((request, response) =>
      request.headers.authorization === "Bearer secret"
        ? handle(request, response)
        : response.writeHead(401).end(),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => acp.close().then(() => server.close().closeAllConnections()));
    const args = ["run", r.inbox(prompts("a1", "a2")), "--protocol", "2", "--approve-all"];
    const run = (env) =>
      r.start([...args, "--connect", `http://127.0.0.1:${server.address().port}/`], { env }).done;
    const refused = await run({});
    assert.match(refused.stderr, /401/);
    assert.equal((await run({ ACP_RETRY_TOKEN: "secret" })).code, 0);
    assert.deepEqual([refused.code, effects], [1, ["a1", "a2"]]);
  });
});
