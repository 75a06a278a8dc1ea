// Runs prompts through a cluster while its parts fail, and counts the effects in the agents' own books.
// By default it is 2,000 prompts in 200 conversations. --quick is 72 in 12, with short timeouts and leases.
// With --cost there are no faults and no plain activity, and it prints what a turn costs. That needs Linux.
import "../api/environment.mjs";
import assert from "node:assert/strict";
import { setMaxListeners } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { dispatch } from "acp-retry/temporal";
import { withCleanUp } from "../../examples/cluster/processes.mjs";
import { NO_POSTGRES, postgresBin } from "../servers/postgres.mjs";
import { skipUnless } from "../servers/skip.mjs";
import { NO_TEMPORAL, temporalBin } from "../servers/temporal.mjs";
import { startCluster } from "./cluster.mjs";
import { meterOf } from "./cost.mjs";
import { faultsFor } from "./faults.mjs";

/** A wave of prompts for each fault, and one for the woken worker to take part in. */
const MOST_WAVES = 6;
/** A wait fails when no agent has acted for this long. */
const PATIENCE_MS = 150_000;
const CALLS_AT_ONCE = 8;
/** A fault waits for this many open turns of each kind on one worker, if the wave brings that many. */
const OPEN_TURNS = 8;
const taskQueue = "agents";

function readArguments() {
  const { values } = parseArgs({
    options: {
      prompts: { type: "string" },
      conversations: { type: "string" },
      cost: { type: "boolean", default: false },
      quick: { type: "boolean", default: false },
    },
  });
  const { cost, quick } = values;
  const prompts = Number(values.prompts ?? (quick ? 72 : 2_000));
  const conversations = Number(values.conversations ?? (quick ? 12 : 200));
  const each = prompts / conversations;
  if (![conversations, each].every(Number.isInteger) || conversations < 1 || each < MOST_WAVES)
    throw new Error(
      `--prompts must be a multiple of --conversations, and at least ${MOST_WAVES} times as many`,
    );
  return { prompts, conversations, each, cost, quick };
}

await withCleanUp(async (later, signal) => {
  const size = readArguments();
  // Each call to Temporal listens.
  setMaxListeners(0, signal);
  const skip = skipUnless(postgresBin, NO_POSTGRES) || skipUnless(temporalBin, NO_TEMPORAL);
  if (skip) {
    console.log(`Skipped: ${skip}`);
    return 0;
  }
  const cluster = await startCluster(later, size);
  const drill = drillOn(cluster, size, signal);
  later(drill.openGate);
  try {
    await (size.cost ? drill.measure() : drill.withFaults());
  } catch (error) {
    console.error(cluster.books.text("warnings").slice(-3_000));
    for (const part of [...cluster.hosts, ...cluster.workers]) console.error(part.stderr().slice(-2_000));
    throw error;
  }
  return 0;
});

function drillOn(cluster, { prompts, conversations, each, quick }, signal) {
  const { books, outbox, store, client, workers, addresses } = cluster;
  const began = Date.now();
  const elapsed = () => (Date.now() - began) / 1_000;
  const say = (text) => console.log(`${elapsed().toFixed(1).padStart(6)} s  ${text}`);
  const names = (arm) => Array.from({ length: conversations }, (_, n) => `${arm}-${n}`);
  const keysOf = (name) => Array.from({ length: each }, (_, n) => `${name}/${n}`);
  const effectsOf = (arm) => books.lines("effects").filter(({ key }) => key.startsWith(arm));
  const openGate = () => rmSync(books.path("gate"), { force: true });
  let released = 0;

  async function until(what, holds) {
    for (let seen = -1, since = 0; !(await holds()); await delay(250, null, { signal })) {
      const { length } = books.text("effects");
      if (length > seen) [seen, since] = [length, Date.now()];
      assert.ok(Date.now() - since < PATIENCE_MS, `gave up waiting for ${what}`);
      for (const { child } of workers)
        assert.ok((child.exitCode ?? child.signalCode) === null, "a worker ended");
    }
  }

  /** As an application would while Temporal is coming back. Both calls are safe to repeat. */
  const persist = (call) =>
    until("Temporal", () =>
      client.withAbortSignal(signal, call).then(
        () => true,
        (error) => void say(error.message),
      ),
    );

  async function releaseOurs(conversation, from, count) {
    const keys = keysOf(conversation);
    for (const key of keys.slice(from, count)) await outbox.send({ key, conversation, prompt: key });
    await persist(() => dispatch(client, { key: keys[0], conversation }, { taskQueue }));
  }

  function releasePlain(n, count) {
    const workflowId = `plain-${n}`;
    const args = [addresses[n % addresses.length], keysOf(workflowId)];
    const start = { taskQueue, workflowId, args, signal: "release", signalArgs: [count] };
    return persist(() =>
      client.workflow
        .signalWithStart("plainConversation", { ...start, workflowIdReusePolicy: "REJECT_DUPLICATE" })
        .catch((error) => error.name === "WorkflowExecutionAlreadyStartedError" || Promise.reject(error)),
    );
  }

  /** Lets each conversation go on to that many prompts. The two kinds alternate, so both have open turns. */
  async function release(count, withPlain) {
    const from = released;
    released = count;
    const left = names("ours").entries();
    const releaseAll = async () => {
      for (const [n, conversation] of left) {
        await releaseOurs(conversation, from, count);
        if (withPlain) await releasePlain(n, count);
      }
    };
    await Promise.all(Array.from({ length: CALLS_AT_ONCE }, releaseAll));
  }

  /** The worker with the most turns of both kinds at this gate. */
  function busiest(gate, isFrozen) {
    const attendants = new Map(books.lines("attended").map(({ turn, worker }) => [turn, worker]));
    const waiting = books.lines("at-gate").filter((line) => line.gate === gate);
    const count = (arm, { child }) =>
      waiting.filter(({ key, turn }) => key.startsWith(arm) && attendants.get(turn) === child.pid).length;
    return [...workers]
      .filter((worker) => !isFrozen(worker))
      .map((worker) => ({ worker, ours: count("ours", worker), plain: count("plain", worker) }))
      .sort((a, b) => Math.min(b.ours, b.plain) - Math.min(a.ours, a.plain) || b.ours - a.ours)[0];
  }

  async function allSettled() {
    await until("every prompt", async () => {
      const { queued, sending, accepted, ...ended } = await store.count();
      const isStuck =
        ended.completed !== prompts && Object.keys(ended).some((state) => state !== "completed");
      return !(sending || accepted) && (!queued || isStuck);
    });
  }

  async function workflowsEnded() {
    const query = "ExecutionStatus != 'Completed' AND ExecutionStatus != 'ContinuedAsNew'";
    await until("every workflow", async () => (await client.workflow.count(query)).count === 0);
  }

  function tally(arm) {
    const effects = effectsOf(arm);
    const distinct = new Set(effects.map(({ key }) => key)).size;
    const turnsOf = (name) => effects.filter(({ key }) => key.startsWith(`${name}/`));
    const isInOrder = (name) =>
      turnsOf(name)
        .map(({ key }) => Number(key.split("/")[1]))
        .every((n, at, all) => at === 0 || n >= all[at - 1]);
    return {
      effects: effects.length,
      duplicates: effects.length - distinct,
      lost: prompts - distinct,
      "out of order": names(arm).filter((name) => !isInOrder(name)).length,
      "split sessions": names(arm).filter((name) => new Set(turnsOf(name).map((e) => e.sessionId)).size > 1)
        .length,
    };
  }

  async function check() {
    assert.deepEqual(await store.count(), { completed: prompts });
    assert.deepEqual(tally("ours"), {
      effects: prompts,
      duplicates: 0,
      lost: 0,
      "out of order": 0,
      "split sessions": 0,
    });
    for (const { key, text } of await outbox.list()) assert.equal(text, `did ${key}`);
  }

  async function withFaults() {
    const faults = faultsFor(cluster, { until, say, quick });
    for (const [index, [name, inject]] of faults.list.entries()) {
      await until("the last wave", () => effectsOf("ours").length >= (released - 2) * conversations);
      const gate = String(index);
      writeFileSync(books.path("gate"), gate);
      // The fault does not wait for the whole wave, so it also meets an application that is storing and dispatching.
      let enough = Number.POSITIVE_INFINITY;
      const wave = release(Math.round((each * (index + 1)) / (faults.list.length + 1)), true).finally(() => {
        // Temporal may give no worker turns of both kinds, and then ours alone decide.
        enough = Date.now() + (quick ? 1_000 : 5_000);
      });
      wave.catch(() => {});
      let victim;
      await until("open turns", () => {
        victim = busiest(gate, faults.isFrozen);
        return victim.ours > 0 && (Math.min(victim.ours, victim.plain) >= OPEN_TURNS || Date.now() > enough);
      });
      say(`${name}; open turns on the busiest worker: ${victim.ours} of ours, ${victim.plain} plain`);
      await inject(victim.worker, openGate);
      await wave;
    }
    await faults.woken();
    await release(each, true);
    await allSettled();
    const { completed = 0 } = await store.count();
    // The workflow of a held prompt never ends.
    if (completed === prompts) await workflowsEnded();
    say(
      `${completed} of ${prompts} completed, in ${conversations} conversations; load ${loadavg()[0].toFixed(1)}`,
    );
    console.table({ "acp-retry": tally("ours"), "plain activity": tally("plain") });
    await check();
    assert.equal(
      new Set(effectsOf("ours").map(({ agent }) => agent)).size,
      2,
      "both hosts had conversations",
    );
    // With few turns, chance can spare it.
    if (!quick) assert.ok(tally("plain").duplicates > 0, "the faults made the plain activity act twice");
  }

  async function measure() {
    const meter = meterOf(cluster, signal);
    const idle = await meter.perSecond();
    const turn = await meter.perUnit(prompts - conversations, async () => {
      await release(each - 1, false);
      await allSettled();
    });
    writeFileSync(books.path("gate"), "cost");
    await release(each, false);
    await until("open turns", () => books.lines("at-gate").length === conversations);
    const open = await meter.perSecond();
    openGate();
    await allSettled();
    await check();
    say(`${prompts} completed; load ${loadavg()[0].toFixed(1)}`);
    console.table({
      "a turn": turn,
      "a second, idle": idle,
      [`a second, ${conversations} turns open`]: open,
    });
  }

  return { withFaults, measure, openGate };
}
