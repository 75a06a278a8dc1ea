// Whole workers on a clock that skips ahead, with a store and an agent in memory. An hour's outage takes a moment.
import { setImmediate as nextTick } from "node:timers/promises";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { recordOf } from "../../src/core/record.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { MemoryStore } from "../../src/store/memory-store.js";

const EPOCH = 1e12;
const SAFE = { verdict: "safe-to-resend", reason: "agent-rejected", cause: "agent-error", transient: true };

export const BARE_ERROR = { code: -32603, message: "Overloaded" };
export const refusal = (fields = {}) => ({ ...BARE_ERROR, data: { "acp-retry": { ...SAFE, ...fields } } });
export const keys = (count, prefix = "k") => Array.from({ length: count }, (_, at) => `${prefix}${at}`);

/** Time passes only while `run` waits, and only when nothing else is left to do. */
function skippingClock() {
  const timers = new Set();
  let elapsed = 0;
  return {
    ...systemClock,
    now: () => EPOCH + elapsed,
    monotonic: () => elapsed,
    random: () => 0.5,
    after(ms, fire) {
      const timer = { at: elapsed + Math.max(ms, 0), fire };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    async run(work) {
      let isOver = false;
      const result = work.finally(() => {
        isOver = true;
      });
      result.catch(() => {});
      for (await nextTick(); !isOver; await nextTick()) {
        const [next] = [...timers].sort((a, b) => a.at - b.at);
        if (next === undefined) continue;
        timers.delete(next);
        elapsed = next.at;
        next.fire();
      }
      return result;
    },
  };
}

/** Tells every worker of each change of a setting, as the databases do. */
class SharedStore extends MemoryStore {
  watchers = new Set();
  settingWrites = [];

  watch(news, hear) {
    const watcher = { news, hear };
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }

  async updateSetting(name, update) {
    this.settingWrites.push(name);
    await super.updateSetting(name, update);
    if (name === "pause") this.tell("orders");
  }

  tell(news) {
    for (const watcher of this.watchers) if (watcher.news === news) watcher.hear();
  }
}

/** `turn({key, at, sleep, say, tool, notify})` plays one turn. What it returns is the agent's error. */
export function stage(t, turn) {
  const clock = skippingClock();
  const store = new SharedStore(clock);
  const sleep = (ms) => new Promise((resolve) => clock.after(ms, resolve));
  const outboxes = [];
  let open = 0;

  function agent() {
    if (self.isBroken) throw new Error("no such agent");
    let output = null;
    const send = (message) => output.enqueue({ jsonrpc: "2.0", ...message });
    async function prompt(id, { sessionId, prompt: blocks }) {
      const sent = { key: blocks.at(-1).text, at: clock.monotonic(), open: ++open };
      self.sends.push(sent);
      const update = (fields) => send({ method: "session/update", params: { sessionId, update: fields } });
      const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
      const tool = () =>
        update({ sessionUpdate: "tool_call", toolCallId: "1", title: "curl", status: "completed" });
      const notify = (method, fields) => send({ method, params: { sessionId, ...fields } });
      await sleep(10);
      const error = await turn({ ...sent, sleep, say, tool, notify });
      open--;
      if (error === undefined) say(`did ${sent.key}`);
      send(error ? { id, error } : { id, result: { stopReason: "end_turn" } });
    }
    function write({ id, method, params }) {
      if (method === "session/prompt") void prompt(id, params);
      else if (method === "session/new") send({ id, result: { sessionId: clock.uniqueId() } });
      else if (id !== undefined) send({ id, result: { protocolVersion: 1, agentCapabilities: {} } });
    }
    const start = (controller) => {
      output = controller;
    };
    return { readable: new ReadableStream({ start }), writable: new WritableStream({ write }) };
  }

  const self = {
    clock,
    store,
    sleep,
    isBroken: false,
    sends: [],
    warnings: [],

    async worker(options = {}, wiring = {}) {
      const onWarning = (message) => self.warnings.push(message);
      const processes = { own: () => ({ host: "here", pid: 1, start: "1" }), stateOf: async () => "running" };
      const outbox = await wireOutbox(
        { agent, onWarning, ...options },
        { clock, store, processes, ...wiring },
      );
      outboxes.push(outbox);
      await outbox.start();
      return outbox;
    },

    async add(outbox, names, conversation = null) {
      const entryOf = (key) => ({ key, conversation, cwd: null, prompt: [{ type: "text", text: key }] });
      await outbox.add(names.map((key) => ({ entry: parseEntry(entryOf(key), () => {}), origin: "" })));
      store.tell("work");
    },

    /** Delivers the prompts until no worker has more to do, and gives their records. */
    async deliver(outbox, names, conversation = null) {
      await self.add(outbox, names, conversation);
      await clock.run(Promise.all(outboxes.map((each) => each.idle())));
      return Promise.all(names.map(async (key) => recordOf(await outbox.read(key))));
    },
  };
  t.after(() => clock.run(Promise.all(outboxes.map((outbox) => outbox.leave("now")))));
  return self;
}

export function tally(records) {
  const counts = {};
  for (const { state } of records) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}
