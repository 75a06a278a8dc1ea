import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import Database from "better-sqlite3";
import { WebSocket } from "ws";
import { connectTo } from "../../src/rpc/socket.js";
import { meta, rawClient, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const TOKEN = "a-token-that-is-long-enough";
const runOn = (r, { address }, entries, flags = [], env = {}) =>
  r.start(["run", r.inbox(entries), "--format", "json", "--connect", address, ...flags], { env }).done;

describe("serve", { concurrency: 3 }, () => {
  it("makes its socket private, refuses a second server, and takes over from a killed one", async (t) => {
    const r = rig(t);
    const first = await serve(r);
    assert.equal(statSync(r.books.path("agent.sock")).mode & 0o777, 0o600);
    const second = await r.cli("serve", "--listen", "unix:agent.sock", ...r.target);
    assert.match(second.stderr, /another server is listening/);
    first.child.kill("SIGKILL");
    await first.done;
    assert.equal((await runOn(r, await serve(r), prompts("a1"))).code, 0);
  });

  it("lets only one of two servers take over a stale socket", async (t) => {
    const r = rig(t);
    const dead = await serve(r);
    dead.child.kill("SIGKILL");
    await dead.done;
    // This one stalls between finding the socket dead and removing it.
    const stall = `import fs from "node:fs"; import { syncBuiltinESMExports } from "node:module";
      const { rmSync } = fs;
      fs.rmSync = (path, options) => {
        if (String(path).endsWith("agent.sock")) {
          fs.writeFileSync(path + ".found-dead", "");
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
        }
        rmSync(path, options);
      };
      syncBuiltinESMExports();`;
    const first = serve(r, { node: ["--import", `data:text/javascript,${encodeURIComponent(stall)}`] });
    await until("the stall", () => existsSync(r.books.path("agent.sock.found-dead")));
    const flags = ["--listen", "unix:agent.sock", "--db", "other.db", "--exit-when-idle", "0.1"];
    assert.match((await r.cli("serve", ...flags, ...r.target)).stderr, /another server is listening/);
    assert.equal((await runOn(r, await first, prompts("a1"))).code, 0);
  });

  it("does not put its socket in the place of another file", async (t) => {
    const r = rig(t);
    writeFileSync(r.books.path("notes"), "mine");
    assert.equal((await r.cli("serve", "--listen", "unix:notes", ...r.target)).code, 2);
    assert.equal(r.books.text("notes"), "mine");
  });

  it("keeps the name of our store from its agent", async (t) => {
    const r = rig(t);
    r.target.splice(1, 0, "sh", "-c", 'env > agent-env; exec "$@"', "sh");
    await rawClient(await (await serve(r, { env: { ACP_RETRY_DB: "secret.db", KEPT: "1" } })).dial());
    assert.match(r.books.text("agent-env"), /^KEPT=1$/m);
    assert.doesNotMatch(r.books.text("agent-env"), /ACP_RETRY_DB/);
  });

  it("ends with an error once its ledger has lost commits, and runs no prompt", async (t) => {
    const r = rig(t);
    const server = await serve(r);
    const client = await rawClient(await server.dial());
    const sessionId = await client.newSession();
    const ledger = new Database(r.books.path("ledger.db"));
    ledger.exec("UPDATE acp_retry SET stamp = json_set(stamp, '$.commits', 0)");
    ledger.close();
    void client.prompt(sessionId, "a");
    await until("the server's end", () => server.child.exitCode !== null);
    const { code, stderr } = await server.done;
    assert.notEqual(code, 0);
    assert.match(stderr, /Start it again/);
    assert.deepEqual(r.sent(), []);
  });

  it("keeps one agent and its sessions for all its clients, though that agent cannot load", async (t) => {
    const r = rig(t, { capabilities: {} });
    const server = await serve(r);
    const { a1 } = (await runOn(r, server, prompts("a1"), ["--mode", "plan"])).records();
    const { a2 } = (await runOn(r, server, prompts("a2"), ["--mode", "ask"])).records();
    assertHas(a2, { state: "completed", sessionId: a1.sessionId });
    assert.deepEqual(
      r.books.lines("settings").map(({ mode }) => mode),
      ["plan", "ask"],
    );
    assert.equal(r.starts(), 1);
  });

  it("keeps apart the requests of clients that use the same ids", async (t) => {
    const r = rig(t, { a: [["await:go", "say"]], b: [["mark:go", "say"]] });
    const server = await serve(r);
    const clients = [await rawClient(await server.dial()), await rawClient(await server.dial())];
    await Promise.all(
      clients.map(async (client, at) => client.prompt(await client.newSession(), "ab"[at], {})),
    );
    assert.deepEqual(
      clients.map((client) => client.text()),
      ["did a", "did b"],
    );
  });

  it("does not end one client's turn with the agent's second answer to another", async (t) => {
    const answer = JSON.stringify({ jsonrpc: "2.0", id: 3, result: { stopReason: "end_turn" } });
    const r = rig(t, {
      a: [["mark:a", "await:b", `print:${answer}\n${answer}\n`, "mark:answered", "hang"]],
      b: [["mark:b", "await:answered", "end:max_tokens"]],
    });
    const server = await serve(r);
    const [one, two] = [await rawClient(await server.dial()), await rawClient(await server.dial())];
    const a = one.prompt(await one.newSession(), "a");
    await r.marked("a");
    assert.equal(stopReasonOf(await two.prompt(await two.newSession(), "b")), "max_tokens");
    await a;
  });

  it("passes on why its agent will not start", async (t) => {
    const r = rig(t, { initialize: [["always", "log:no config file", "exit:3"]] });
    const { code, stderr } = await runOn(r, await serve(r), prompts("a1"));
    assert.match(stderr, /code 3[\s\S]*\| no config file/);
    assert.equal(code, 1);
  });

  it("replaces an agent that ignores a cancel, so that other conversations go on", async (t) => {
    const r = rig(t, { a1: [["save", "say", "hang"]] });
    const { a1, b1 } = (
      await runOn(r, await serve(r), prompts("a1", "b1"), ["--idle-timeout", "2"])
    ).records();
    assertHas(a1, { state: "interrupted", cause: "timeout", text: "did a1" });
    assertHas(b1, { state: "completed" });
    assert.deepEqual([r.starts(), r.received("session/cancel").length], [2, 1]);
  });

  it("on a signal lets the running turn end, and leaves no process", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await:go", "act", "say"]] });
    const server = await serve(r);
    const run = runOn(r, server, prompts("a1"));
    await r.marked("running");
    server.child.kill("SIGTERM");
    await until("the notice", () => server.output.stderr.includes("Stopping"));
    r.mark("go");
    assertHas((await run).records().a1, { state: "completed" });
    assert.deepEqual([(await server.done).code, r.alive()], [0, []]);
  });
});

describe("serve on a WebSocket", { concurrency: 3 }, () => {
  const listen = "ws://127.0.0.1:0";

  it("will not start without a token", async (t) => {
    const r = rig(t);
    const { code, stderr } = await r.cli("serve", "--listen", listen, ...r.target);
    assert.match(stderr, /needs a token/);
    assert.equal(code, 2);
  });

  it("refuses a wrong token and a browser's origin, and shows the token to no log, store or agent", async (t) => {
    const r = rig(t);
    r.target.splice(1, 0, "sh", "-c", 'env > agent-env; exec "$@"', "sh");
    const server = await serve(r, { listen, env: { ACP_RETRY_TOKEN: TOKEN } });
    const refusal = async (options) =>
      (await once(new WebSocket(server.address, options), "error"))[0].message;
    assert.match(await refusal({}), /401/);
    assert.match(
      await refusal({ headers: { authorization: `Bearer ${TOKEN}` }, origin: "http://localhost" }),
      /403/,
    );
    const wrong = await runOn(r, server, prompts("a1"), [], { ACP_RETRY_TOKEN: `${TOKEN}?` });
    assert.match(wrong.stderr, /401/);
    assert.equal(r.starts(), 0);

    writeFileSync(r.books.path("token"), `${TOKEN}\n`);
    const right = await runOn(r, server, prompts("a1"), ["--token-file", "token"]);
    assert.deepEqual([wrong.code, right.code, r.effects()], [1, 0, ["a1"]]);
    const all = [wrong.stderr, server.output.stderr, r.books.text("agent-env"), readFileSync(r.db, "latin1")];
    assert.ok(r.books.text("agent-env").includes("PATH=") && !all.join().includes(TOKEN));
  });

  it("lets a turn go on while its client is away", async (t) => {
    const r = rig(t, { a1: [["save", "say:one ", "mark:running", "await:go", "ask", "act", "say:two"]] });
    const env = { ACP_RETRY_TOKEN: TOKEN };
    const server = await serve(r, { listen, env });
    const first = r.start(["run", r.inbox(prompts("a1")), "--connect", server.address], { env });
    await r.marked("running");
    first.child.kill("SIGKILL");
    await first.done;
    r.mark("go");
    const { a1 } = (await runOn(r, server, prompts("a1"), ["--approve-all"], env)).records();
    assertHas(a1, { state: "completed", text: "one \n\ntwo", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });
});

describe("a client that does not read", () => {
  const FLOOD = [...Array(160).fill("say-megabytes:1"), "act"];

  /** The server's heap is smaller than the output, so it would die if it kept that in memory. */
  async function stall(t, extra) {
    const r = rig(t, { a: [FLOOD] });
    const server = await serve(r, { env: { NODE_OPTIONS: "--max-old-space-size=128" } });
    const reader = await rawClient(await server.dial());
    const sessionId = await reader.newSession();
    const socket = await connectTo(r.books.path("agent.sock"));
    t.after(() => socket.destroy());
    const prompt = { sessionId, prompt: [{ type: "text", text: "a" }], ...extra };
    for (const [method, params] of [
      ["initialize", { protocolVersion: 1 }],
      ["session/prompt", prompt],
    ]) {
      socket.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
    }
    await until("the turn's end", () => r.effects().length > 0);
    return { reader, sessionId, socket };
  }

  it("costs a keyed turn no memory, and gets all of it when it reads again", async (t) => {
    const { reader, sessionId, socket } = await stall(t, meta({ key: "a", attempt: 1 }));
    await until("the record", async () => (await reader.status(sessionId, "a")) === "completed");
    let bytes = 0;
    for await (const chunk of socket) {
      bytes += chunk.length;
      if (chunk.includes("end_turn")) break;
    }
    assert.ok(bytes > 160_000_000);
  });

  it("is dropped when other output piles up, and the server goes on", async (t) => {
    const { reader, socket } = await stall(t, {});
    assert.equal(stopReasonOf(await reader.prompt(await reader.newSession(), "b")), "end_turn");
    let bytes = 0;
    for await (const chunk of socket) bytes += chunk.length;
    assert.ok(bytes < 100_000_000);
  });
});
