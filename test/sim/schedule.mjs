// One schedule. With an outbox: runs under faults, then a run with none, then a person who settles what is held.
// With the proxy: an editor that sends each prompt.
import { Editor } from "./editor.mjs";
import { EditorOracle } from "./editor-oracle.mjs";
import { Outage } from "./outage.mjs";
import { isFinal, isHeld, OutboxOracle } from "./outbox-oracle.mjs";
import { ROUTES } from "./routes.mjs";
import { drawScenario } from "./scenario.mjs";
import { STORES } from "./stores.mjs";
import { User } from "./user.mjs";
import { World } from "./world.mjs";

const RUNS_UNDER_FAULTS = 3;
/** Each round settles or resends a held prompt in every conversation that has one. */
const ROUNDS = 8;

/** Adds to `counts`, fills `trace` if it is given, and gives the violation or null. */
export async function playSchedule(seed, { counts = {}, trace = null, focus, bug = {} } = {}) {
  const world = new World(seed, counts, trace, bug);
  world.scenario = drawScenario(world, focus);
  world.log("scenario", world.scenario);
  for (const [name, choice] of Object.entries(world.scenario.traits)) world.count(`${name}:${choice}`);
  world.histories = new Map();
  world.homes = new Map();
  world.outage = new Outage(world);
  const { client, route } = world.scenario.traits;
  const agent = ROUTES[route](world);
  const unhandled = (error) => world.violate("threw", `unhandled: ${error?.stack}`);
  process.on("unhandledRejection", unhandled);
  await world.play(client === "proxy" ? inEditor(world, agent) : withOutbox(world, agent));
  // Node reports an unhandled rejection only between two turns of its event loop.
  await new Promise(setImmediate);
  process.off("unhandledRejection", unhandled);
  return world.violation;
}

async function inEditor(world, agent) {
  world.oracle = new EditorOracle(world);
  await world.sleep(world.spawn("proxy"), 10);
  await new Editor(world, agent).work();
  world.budget = 0;
  await calm(world);
}

async function withOutbox(world, agent) {
  world.oracle = new OutboxOracle(world);
  const openStore = STORES[world.scenario.traits.store](world, (rows) => world.oracle.committed(rows));
  const user = new User(world, openStore, agent);
  let records = await storm(world, user);
  world.outage.check(records?.map(({ state }) => state) ?? []);
  world.budget = 0;
  world.log("the faults stop");
  for (const key of user.sent) {
    if (world.oracle.stateOf(key) === undefined)
      world.violate("nothing is lost", `${key} was sent, and is not stored`);
  }
  if (!records?.every(({ state }) => isFinal(state))) records = await runInPeace(world, user);
  for (const record of records) checkAtRest(world, record, records);
  for (let round = 0; records.some(({ state }) => !isFinal(state)); round++) {
    if (round === ROUNDS)
      return world.violate("every wait ends", "resolving does not bring the work to an end");
    for (const { key } of records.filter(({ state }) => isHeld(state))) {
      const order =
        round === 0 ? world.pick("resend", "continue", "done", "drop") : world.pick("done", "drop");
      await user.order(0, () => [order, key]);
    }
    records = await runInPeace(world, user, { onSessionLost: "new" });
  }
  // What is still on its way may yet break a promise.
  await calm(world);
  await world.oracle.checkJournals(openStore());
  return undefined;
}

/** Gives the records of the last run, unless it failed. */
async function storm(world, user) {
  const { hasRival, orders } = world.scenario;
  const others = Array.from({ length: orders }, () =>
    user.order(world.below(world.pick(300, 1_000, 4_000)), () => user.whim()),
  );
  if (hasRival) others.push(user.run(world.below(600)));
  // A second run takes over as the lease runs out, and is often at work when the first one thaws.
  world.onFreeze = (ms) => others.push(user.run(ms - world.below(world.pick(150, 500, 3_000))));
  let records;
  for (let run = 0; run < RUNS_UNDER_FAULTS; run++) {
    records = await user.run(10 + world.below(100));
    if (records?.every(({ state }) => isFinal(state))) break;
    if (records !== undefined && orders > 0) await user.order(0, () => user.whim());
    else if (records !== undefined) break;
  }
  while (others.length > 0) await others.pop();
  return records?.every(({ key, state }) => world.oracle.stateOf(key) === state) ? records : undefined;
}

/** Waits out every stall and outage, and the work that no client can see. */
async function calm(world) {
  const isUnseen = (run) =>
    run.canAct && (run.isHidden || run.commands > 0 || world.scenario.traits.route === "socket");
  while (world.now < world.disturbedUntil + 10 || world.oracle.runs.some(isUnseen))
    await world.sleep(world.nature, Math.max(500, world.disturbedUntil - world.now));
}

async function runInPeace(world, user, overrides) {
  await calm(world);
  const records = await user.run(0, overrides);
  if (records === undefined) world.violate("every wait ends", "a run failed with no fault");
  return records ?? [];
}

/** Whether all that went wrong was crashes and errors of a turn whose every result is known. */
function shouldFinishByItself({ struck, scenario, oracle }) {
  const { traits, options, orders, permissions } = scenario;
  const isKept = traits.route === "child" && traits.witness === "always" && traits.keeps && traits.covers;
  const isFree =
    orders === 0 && ["approve-all", "person"].includes(permissions) && traits.onDenial === "goes-on";
  const isPatient =
    options.onInterrupted === undefined &&
    options.timeout === undefined &&
    struck.length < options.maxAttempts;
  // An agent that loses its client may abort its command, whose effect nobody then knows.
  const hasLostClient = struck.some((fault) => fault.startsWith("client-dies"));
  if (hasLostClient && oracle.runs.some((run) => run.abortedCommand)) return false;
  return isKept && isFree && isPatient && struck.every((fault) => /-dies|^agent-errs$/.test(fault));
}

/** With no fault in its way, a run leaves each prompt final, or shows why not. */
function checkAtRest(world, { key, state, cause, blockedBy, conversation }, records) {
  const { struck, scenario } = world;
  world.count(`state:${state}`);
  if (isFinal(state)) return;
  const blocker = records.find((other) => other.key === blockedBy);
  if (isHeld(state)) {
    if (cause === null) world.violate("nothing is lost", `${key} is held with no cause`);
  } else if (state !== "queued") {
    world.violate("every wait ends", `${key} is left ${state}`);
  } else if (blocker === undefined) {
    if (cause !== "session-lost") world.violate("every wait ends", `${key} is left queued (${cause})`);
  } else if (!isHeld(blocker.state) || conversation === null || blocker.conversation !== conversation) {
    world.violate("order holds", `${key} is blocked by ${blockedBy}`);
  }
  const hasLedger =
    ["serve", "embedded"].includes(scenario.traits.route) && !struck.includes("ledger-is-wiped");
  if (state === "in-doubt" && hasLedger)
    world.violate("no needless hold", `${key} is in doubt with a ledger`);
  if (isHeld(state) && shouldFinishByItself(world))
    world.violate("no needless hold", `${key} is ${state} (${cause}), though it was witnessed`);
  const isUntroubled = struck.length === 0 && scenario.orders === 0 && scenario.permissions !== "default";
  if (isUntroubled && isHeld(state)) world.violate("no needless hold", `${key} is ${state} with no fault`);
}
