// A claim is a view of the past. These are the things that can change between it and the send.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { begin, withPrompt } from "../../src/core/change.js";
import { OPEN_SESSIONS } from "../../src/core/limits.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { prompts, rig, until } from "../rig/rig.js";

const DAY_MS = 86_400_000;
const arrivals = (entries) =>
  entries.map((entry) => ({ entry: parseEntry(entry, assert.fail), origin: "", corrects: true }));

async function outboxOn(t, r, store, options = {}) {
  const onWarning = (message) => r.warnings.push(message);
  const outbox = await wireOutbox({ agent: r.agent, cwd: r.folder, onWarning, ...options }, { store });
  t.after(() => outbox.close(0));
  return outbox;
}

describe("a claim that is out of date", { concurrency: 2, timeout: 90_000 }, () => {
  it("does not cut short the wait of a prompt behind its first", async (t) => {
    const r = rig(t);
    // Under this clock a claim stays fresh, however slowly the agent starts.
    const store = new MemoryStore(systemClock);
    const outbox = await wireOutbox(
      { agent: r.agent, cwd: r.folder },
      { store, clock: { ...systemClock, monotonic: () => systemClock.monotonic() / 100 } },
    );
    t.after(() => outbox.close(0));
    await outbox.add(arrivals(prompts("a1", "a2", "b1")));
    await store.change("a2", (current) => withPrompt(begin(current), { dueAt: Date.now() + DAY_MS }));
    await outbox.start();
    await outbox.settled("b1");
    assert.deepEqual(r.sent(), ["a1", "b1"]);
  });

  it("does not send a prompt that has been put off meanwhile", async (t) => {
    const r = rig(t, { "session/new": [["mark:asked", "await:go"]] });
    const outbox = await outboxOn(t, r, new MemoryStore(systemClock));
    await outbox.start(arrivals(prompts("a1", "b1")));
    await r.marked("asked");
    const runAt = new Date(Date.now() + DAY_MS).toISOString();
    await outbox.add(arrivals([{ ...prompts("a1")[0], runAt }]));
    r.mark("go");
    await outbox.settled("b1");
    assert.deepEqual(r.sent(), ["b1"]);
  });

  it("keeps its conversation when a lone prompt leaves too many sessions open", async (t) => {
    const capabilities = { loadSession: true, sessionCapabilities: { close: {} } };
    const r = rig(t, { capabilities, turn: ["say"], solo: [["mark:solo", "await:go", "refuse"]] });
    class SlowClaim extends MemoryStore {
      async claim(request) {
        const found = await super.claim(request);
        if (found.claims[0]?.prompts[0].prompt.key !== "again" || this.wasSlow) return found;
        this.wasSlow = true;
        r.mark("go");
        await until("the refusal", async () => (await outbox.get("solo")).prompt.state === "queued");
        await until("the warning", () => r.warnings.length > 0);
        return found;
      }
    }
    const outbox = await outboxOn(t, r, new SlowClaim(systemClock), { concurrency: 2 });
    const named = Array.from({ length: OPEN_SESSIONS }, (_, at) => ({
      key: `k${at}`,
      conversation: `c${at}`,
      prompt: "work",
    }));
    await outbox.start(arrivals(named.slice(0, 1)));
    await outbox.idle();
    await outbox.add(arrivals(named.slice(1)));
    await outbox.idle();
    await outbox.add(arrivals(prompts("solo")));
    await r.marked("solo");
    await outbox.add(arrivals([{ key: "again", conversation: "c0", prompt: "again" }]));
    for (const key of ["again", "solo"]) assert.equal((await outbox.settled(key)).prompt.state, "completed");
    assert.doesNotMatch(r.warnings.join("\n"), /out of touch/);
    await outbox.idle();
    assert.deepEqual(r.sent().slice(OPEN_SESSIONS).sort(), ["again", "solo", "solo"]);
    assert.deepEqual([r.starts(), r.received("session/load")], [1, []]);
  });
});
