// The real gateway and ledger, between an agent and clients that the test plays by hand, on a clock that it moves.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { ClientEnd } from "../../src/ledger/client-end.js";
import { Gateway } from "../../src/ledger/gateway.js";
import { Ledger } from "../../src/ledger/ledger.js";
import { systemProcesses } from "../../src/process/system-processes.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { meta } from "../rig/raw-client.js";
import { until } from "../rig/rig.js";

const PROMPT = { sessionId: "s", prompt: [], ...meta({ key: "k", attempt: 1 }) };

async function stage(t) {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-waits-"));
  const timers = new Set();
  const time = { date: 0, passed: 0 };
  const clock = {
    ...systemClock,
    now: () => Date.now() + time.date,
    monotonic: () => time.passed,
    after(ms, fire) {
      const timer = { at: time.passed + ms, fire };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const store = await openLedgerStore(join(folder, "ledger.db"), assert.fail);
  const ledger = await Ledger.over(store, 1e12, assert.fail, { clock, processes: systemProcesses });
  t.after(() => ledger.close().then(() => rmSync(folder, { recursive: true })));
  const toAgent = [];
  const events = { cancelled() {}, ended() {} };
  const gateway = new Gateway(ledger, await ledger.enrol(null), (message) => toAgent.push(message), events);
  return {
    store,
    time,
    toAgent,
    async pass(ms) {
      time.passed += ms;
      await Promise.all(
        [...timers]
          .filter((timer) => timer.at <= time.passed && timers.delete(timer))
          .map(({ fire }) => fire()),
      );
    },
    async asked(method) {
      await until(method, () => toAgent.some((message) => message.method === method));
      const [{ id }] = toAgent.splice(
        toAgent.findIndex((message) => message.method === method),
        1,
      );
      return (result) => gateway.fromAgent({ id, result });
    },
    askPermission: (sessionId) =>
      gateway.fromAgent({ id: "ask", method: "session/request_permission", params: { sessionId } }),
    say(text) {
      const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
      gateway.fromAgent({ method: "session/update", params: { sessionId: "s", update } });
    },
    update: (update) => gateway.fromAgent({ method: "session/update", params: { sessionId: "s", update } }),
    connect() {
      const seen = [];
      const end = new ClientEnd(
        { write: async (message) => void seen.push(message), close() {} },
        "",
        Infinity,
      );
      gateway.join(end);
      let lastId = 0;
      return {
        asks: () => seen.filter(({ method }) => method === "session/request_permission").length,
        leave: () => end.leave(),
        updates: () => seen.flatMap(({ params }) => params?.update ?? []),
        text: () => seen.map(({ params }) => params?.update?.content.text ?? "").join(""),
        async request(method, params) {
          const id = ++lastId;
          gateway.fromClient(end, { id, method, params });
          await until(`the reply to ${method}`, () => !end.open || seen.some((message) => message.id === id));
          return seen.find((message) => message.id === id);
        },
      };
    },
  };
}

async function withSession(t) {
  const s = await stage(t);
  const client = s.connect();
  const opening = client.request("session/new", { cwd: "/" });
  (await s.asked("session/new"))({ sessionId: "s" });
  await opening;
  return { ...s, client };
}

for (const [method, params] of [
  ["session/load", { sessionId: "s", ...meta({ attach: true }) }],
  ["session/set_mode", { sessionId: "s", modeId: "plan" }],
]) {
  test(`${method} during another client's reload gets nothing of that replay`, async (t) => {
    const s = await withSession(t);
    const loader = s.connect();
    const loading = loader.request("session/load", { sessionId: "s" });
    const answer = await s.asked("session/load");
    s.say("old ");
    const asking = s.client.request(method, params);
    s.say("history");
    answer({});
    await loading;
    await s.pass(2_000);
    if (method === "session/set_mode") (await s.asked(method))({});
    assert.ok((await asking).result);
    assert.deepEqual([loader.text(), s.client.text()], ["old history", ""]);
  });
}

test("a client that attaches is told the session's slash commands", async (t) => {
  const s = await withSession(t);
  const listing = { sessionUpdate: "available_commands_update", availableCommands: [{ name: "compact" }] };
  s.update(listing);
  const next = s.connect();
  await next.request("session/load", { sessionId: "s", ...meta({ attach: true }) });
  assert.deepEqual(next.updates(), [listing]);
});

test("a load that is never answered keeps no other client waiting for good", async (t) => {
  const s = await withSession(t);
  const loading = s.connect().request("session/load", { sessionId: "s" });
  const answer = await s.asked("session/load");
  const attach = () => s.client.request("session/load", { sessionId: "s", ...meta({ attach: true }) });
  const first = attach();
  await s.pass(61_000);
  assert.match((await first).error.message, /still replaying/);
  await s.pass(2_000);
  assert.ok((await attach()).result);
  answer({});
  await loading;
});

test("a keyed session/new that is never answered frees its key", async (t) => {
  const s = await stage(t);
  const create = () => s.connect().request("session/new", { cwd: "/", ...meta({ key: "the session" }) });
  const first = create();
  await s.asked("session/new");
  const second = create();
  await s.pass(60_000);
  assert.match((await first).error.message, /did not answer within 60 s/);
  (await s.asked("session/new"))({ sessionId: "s" });
  assert.equal((await second).result.sessionId, "s");
});

test("a prune during a replay ends the repeat with an error", async (t) => {
  const s = await withSession(t);
  const first = s.client.request("session/prompt", PROMPT);
  const answer = await s.asked("session/prompt");
  s.say("done");
  answer({ stopReason: "end_turn" });
  assert.equal((await first).result.stopReason, "end_turn");
  const lines = s.store.lines.bind(s.store);
  s.store.lines = (...args) => s.store.prune(Date.now() + 60_000).then(() => lines(...args));
  assert.match((await s.connect().request("session/prompt", PROMPT)).error.message, /dropped/);
});

test("a date that jumps abandons no turn, and an hour without a client does", async (t) => {
  const s = await withSession(t);
  void s.client.request("session/prompt", PROMPT);
  const answer = await s.asked("session/prompt");
  s.client.leave();
  await new Promise(setImmediate);
  s.time.date += 86_400_000;
  await s.pass(100);
  assert.deepEqual(s.toAgent, []);
  await s.pass(3_600_001);
  await s.asked("session/cancel");
  answer({ stopReason: "cancelled" });
  assert.match((await s.connect().request("session/prompt", PROMPT)).error.message, /no client came back/);
});

test("a request from a closed session goes to the client that had it, and to no other turn", async (t) => {
  const s = await withSession(t);
  const closing = s.client.request("session/close", { sessionId: "s" });
  (await s.asked("session/close"))({});
  await closing;
  const other = s.connect();
  const running = other.request("session/prompt", { ...PROMPT, sessionId: "other" });
  const answer = await s.asked("session/prompt");
  s.askPermission("s");
  answer({ stopReason: "end_turn" });
  assert.equal((await running).result.stopReason, "end_turn");
  assert.deepEqual([s.client.asks(), other.asks()], [1, 0]);
});

test("a request from an unannounced session goes to the client whose turn runs", async (t) => {
  const s = await withSession(t);
  const idle = s.connect();
  const running = s.client.request("session/prompt", PROMPT);
  const answer = await s.asked("session/prompt");
  s.askPermission("child");
  await until("the request", () => s.client.asks() === 1);
  answer({ stopReason: "end_turn" });
  await running;
  assert.equal(idle.asks(), 0);
});

test("a request that may be for either of two clients goes to neither, and completes neither turn", async (t) => {
  const s = await withSession(t);
  const other = s.connect();
  const running = [
    s.client.request("session/prompt", PROMPT),
    other.request("session/prompt", { ...PROMPT, sessionId: "other" }),
  ];
  const answers = [await s.asked("session/prompt"), await s.asked("session/prompt")];
  s.askPermission("child");
  for (const answer of answers) answer({ stopReason: "end_turn" });
  for (const { error } of await Promise.all(running)) assert.match(error.message, /request_permission/);
  assert.deepEqual([s.client.asks(), other.asks()], [0, 0]);
});
