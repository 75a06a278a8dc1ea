import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { isSameAgent } from "../../src/agents/same-agent.js";
import { newUrl, skip } from "../postgres/cluster.js";
import { assertHas, prompts, rig, until } from "../rig/rig.js";

const SERVER = fileURLToPath(new URL("../../examples/service/server.mjs", import.meta.url));
const update = (sessionUpdate, fields) => `update:${JSON.stringify({ sessionUpdate, ...fields })}`;
const total = (amount) => update("usage_update", { used: 1, size: 2, cost: { amount, currency: "USD" } });

async function replica(t, r, db) {
  const child = spawn(process.execPath, [SERVER, r.agent.command, ...r.agent.args], {
    cwd: r.folder,
    env: { ...process.env, ACP_RETRY_DB: db, WEBHOOK_TOKEN: "secret", HOST: "127.0.0.1", PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  const exit = once(child, "exit");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exit]);
  const url = /http:\S+/.exec(line)[0];
  const ask = (path, { headers, ...init } = {}) =>
    fetch(url + path, { ...init, headers: { authorization: "Bearer secret", ...headers } });
  return {
    child,
    exit,
    url,
    ask,
    hook: (id, task = id) => ask("/hooks", { method: "POST", body: JSON.stringify({ id, task }) }),
    /** Adds to `updates` behind its last one, until the stream ends or breaks off. */
    async follow(key, updates) {
      const headers = updates.length > 0 ? { "last-event-id": updates.at(-1).cursor } : {};
      const { body } = await ask(`/prompts/${key}/events`, { headers });
      try {
        for await (const each of createInterface(Readable.fromWeb(body)))
          if (each.startsWith("data: {")) updates.push(JSON.parse(each.slice("data: ".length)));
      } catch (error) {
        assert.match(error.message, /terminated/);
      }
    },
  };
}

/** Leaves a request half sent. The function that it gives ends that, and sends another on the same connection. */
async function busyConnection(t, url) {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  const headers = { authorization: "Bearer secret", "content-length": 1, expect: "100-continue" };
  const post = () => request(`${url}/hooks`, { agent, method: "POST", headers });
  const finish = async (sent) => (await once(sent.end("{"), "response"))[0].resume();
  const first = post();
  await once(first, "continue");
  return () => finish(first).then(() => finish(post()));
}

const said = (updates) => updates.map(({ text = "" }) => text).join("");

describe("as a service", { concurrency: 2 }, () => {
  it("two replicas stream each other's prompts through a redeploy", { skip }, async (t) => {
    const r = rig(t, {
      one: [["act", "say:Begun.", "await:draining", "say: Done."]],
      two: [["act", "say:Begun.", "await:moved", "say: Done."]],
    });
    const db = await newUrl();
    const [one, two] = [[], []];
    const a = await replica(t, r, db);
    assert.equal((await a.hook("one")).status, 202);
    await until("a's turn", () => r.effects().includes("one"));
    const b = await replica(t, r, db);
    const atB = b.follow("one", one);
    await until("a's progress at b", () => said(one) === "Begun.");

    // a drains, so only b can take the second prompt. Then b drains too, and a's successor is watching.
    const askAgain = await busyConnection(t, a.url);
    a.child.kill("SIGTERM");
    await until("a to stop listening", () =>
      a.ask("/stats").then(
        () => false,
        () => true,
      ),
    );
    assert.equal((await askAgain()).headers.connection, "close");
    assert.deepEqual([(await b.hook("two")).status, (await b.hook("one")).status], [202, 202]);
    await until("b's turn", () => r.effects().includes("two"));
    r.mark("draining");
    await atB;
    assert.deepEqual(await a.exit, [0, null]);
    const c = await replica(t, r, db);
    const atC = c.follow("two", two);
    await until("b's progress at c", () => said(two) === "Begun.");
    b.child.kill("SIGTERM");
    c.child.kill("SIGTERM");
    await atC;
    const d = await replica(t, r, db);
    r.mark("moved");
    await d.follow("two", two);

    for (const updates of [one, two]) {
      assert.equal(said(updates), "Begun. Done.");
      assertHas(updates.at(-1).record, { state: "completed", attempts: 1 });
    }
    assert.deepEqual(
      [r.effects(), await b.exit, await c.exit],
      [
        ["one", "two"],
        [0, null],
        [0, null],
      ],
    );
    const refusals = [
      d.hook("one", "something else"),
      d.hook("empty", ""),
      d.ask("/hooks", { method: "POST", body: "{" }),
      d.ask("/prompts/nobody/events"),
      d.ask("/stats", { headers: { authorization: "Bearer other" } }),
    ];
    assert.deepEqual(
      (await Promise.all(refusals)).map(({ status }) => status),
      [409, 400, 400, 404, 401],
    );
  });

  it("run --watch delivers what another process sends, and drains on SIGTERM", async (t) => {
    const r = rig(t, { a2: [["mark:working", "await:signalled", "act", "say"]] });
    const sender = await r.open({ agent: undefined });
    const run = r.start(["run", "--watch", "--format", "json", ...r.target]);
    await sender.send(prompts("a1")[0]);
    await sender.settled("a1");
    for (const entry of prompts("a2", "a3")) await sender.send(entry);
    await r.marked("working");
    run.child.kill("SIGTERM");
    await until("the drain", () => run.output.stderr.includes("Stopping when"));
    r.mark("signalled");
    const { code, lines, stderr } = await run.done;
    assert.deepEqual(
      lines().map(({ key, state }) => `${key} ${state}`),
      ["a1 completed", "a2 completed"],
    );
    assert.match(stderr, /2 completed\./);
    assert.deepEqual([code, r.effects(), (await sender.get("a3")).state], [0, ["a1", "a2"], "queued"]);
  });

  it("--max-cost starts no more turns, and a run ends with its totals", async (t) => {
    const usage = { inputTokens: 1000, outputTokens: 200, totalTokens: 1200 };
    const costs = (amount) => [
      ["act", "say", total(amount), `respond:${JSON.stringify({ stopReason: "end_turn", usage })}`],
    ];
    const r = rig(t, { a1: costs(0.6), a2: costs(1.2), a3: costs(1.8) });
    const first = await r.run(prompts("a1", "a2", "a3", "solo"), "--max-cost", "1");
    assert.deepEqual([first.code, r.effects(), first.a3.state], [1, ["a1", "a2"], "queued"]);
    assert.match(first.stderr, /has cost 1\.20 USD, which reaches --max-cost/);
    assert.match(
      first.stderr,
      /2 completed, 2 queued\. In all: 1\.20 USD, 2,400 tokens\.\n\nNothing is lost/,
    );
    const second = await r.run(prompts("a1", "a2", "a3", "solo"), "--max-cost", "1");
    assert.match(second.stderr, /reported no cost for solo[\s\S]*4 completed\. In all: 1\.80 USD/);
    assert.equal(second.code, 0);
  });

  it("show --transcript prints messages, output and diffs, and no escape code", async (t) => {
    const content = [
      { type: "content", content: { type: "text", text: "saved\u001b[2J" } },
      { type: "diff", path: "a.txt", oldText: "same\nold\n", newText: "same\nnew\n" },
    ];
    const edit = {
      toolCallId: "e",
      kind: "edit",
      title: "Edit",
      status: "completed",
      rawInput: { path: "a.txt" },
    };
    const r = rig(t, { a1: [[update("tool_call", { ...edit, content }), "say:Fixed."]] });
    await r.run(prompts("a1"));
    const { stdout } = await r.cli("show", "a1", "--transcript");
    assert.match(stdout, /edit: Edit \(completed\)\n +input: \{"path":"a.txt"\}\n +output:\n +saved/);
    assert.match(stdout, /diff: a.txt\n +same\n +-old\n +\+new\n\n.*the agent said\n +Fixed\./);
    assert.ok(!stdout.includes("\u001b"));
  });

  it("takes an agent's new arguments with nothing open, and never another agent", async (t) => {
    const r = rig(t);
    const withModel = (model) => ({ agent: { ...r.agent, args: [...r.agent.args, "--model", model] } });
    for (const [key, model] of [
      ["a1", "small"],
      ["a2", "large"],
    ]) {
      const outbox = await r.open(withModel(model));
      await outbox.send(prompts(key)[0]);
      assertHas(await outbox.settled(key), { state: "completed" });
      await outbox.close();
    }
    const other = { ...r.agent, args: [r.books.path("other.mjs"), r.folder, "--model", "large"] };
    await assert.rejects(r.open({ agent: other }), { code: "wrong-target" });
  });
});

it("tells an agent's arguments from another agent", () => {
  for (const [one, other, isSame] of [
    ["gemini --acp -m flash", "npx -y @google/gemini-cli@0.72.0 --acp -m pro", true],
    ["./agent fast", "./agent slow", true],
    ["python3 -m shop.agent", "python3 -m shop.agent --fast", true],
    ["docker run -i shop --model a", "docker run -i shop --model=b", true],
    ["gemini --acp", "opencode acp", false],
    ["npx -y one", "npx -y two", false],
    ["node 'my agent.js'", "node 'my other.js'", false],
    ["node --import tsx one.ts", "node --import tsx two.ts", false],
    ["env A=1 node one.js", "env A=1 node two.js", false],
    ["docker run -i one", "docker run -i two", false],
    ["sh -c 'one --acp'", "sh -c 'two --acp'", false],
    ["unix:/run/agent", "./agent", false],
  ])
    assert.equal(isSameAgent(one, other), isSame, `${one} and ${other}`);
});
