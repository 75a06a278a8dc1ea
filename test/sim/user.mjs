// The processes that a user starts, each on the public library: a run of the inbox, or one order.
import { isHeld } from "./outbox-oracle.mjs";
import { outboxOver, wireOutbox } from "./product.mjs";

const RUN_MAY_FAIL = ["store-failed"];
/** An order can also come too soon or too late. */
const ORDER_MAY_FAIL = [...RUN_MAY_FAIL, "wrong-state", "unknown-key", "closed"];

export class User {
  /** The keys whose `send` has resolved. */
  sent = new Set();
  /** The runs that are delivering, with their outboxes. */
  #running = new Map();

  constructor(world, openStore, agent) {
    Object.assign(this, { world, openStore, agent });
  }

  /** `openOutbox`, on the simulation's ports. */
  async #open(options) {
    const { clock, processes } = this.world;
    const outbox = await wireOutbox(options, { clock, processes, store: this.openStore() });
    await outbox.start();
    return outboxOver(outbox, options);
  }

  /** Resolves when the process ends, with the program's result, or undefined if it failed or was killed. */
  #start(role, delay, program) {
    const { world } = this;
    const process = world.spawn(role);
    let result;
    world.after(process, delay, async () => {
      result = await program(process).catch((error) => this.#failed(error, role));
      world.kill(process);
    });
    return new Promise((resolve) =>
      process.atExit.push(() => world.after(world.nature, 0, () => resolve(result))),
    );
  }

  #failed(error, role) {
    const expected = role === "order" ? ORDER_MAY_FAIL : RUN_MAY_FAIL;
    this.world.log("fails", error.message);
    if (!expected.includes(error.code)) this.world.violate("threw", error.stack);
  }

  /** Does as `acp-retry run` does: stores every prompt, waits for each to settle, and closes. */
  run(delay, overrides = {}) {
    const { world } = this;
    return this.#start("client", delay, async (process) => {
      const outbox = await this.#open({ ...this.#options(), ...overrides });
      const { prompts } = world.scenario;
      this.#running.set(process, outbox);
      process.atExit.push(() => this.#running.delete(process));
      try {
        await Promise.all(prompts.map((prompt) => this.#send(outbox, prompt)));
        await Promise.all(prompts.map(({ key }) => outbox.settled(key)));
        return await outbox.list();
      } finally {
        await outbox.close();
      }
    });
  }

  async #send(outbox, { key, conversation, text }) {
    // The agent needs the key to tell "yes" from "yes". The product does not read it.
    await outbox.send({ key, conversation, prompt: [{ type: "text", text, _meta: { key } }] });
    if (this.world.current.alive) this.sent.add(key);
  }

  #options() {
    const { world, agent } = this;
    const { options, permissions, verifies } = world.scenario;
    const person = async () => {
      await world.sleep(world.current, world.below(300));
      return { outcome: { outcome: "selected", optionId: "allow" } };
    };
    return {
      ...options,
      agent,
      permissions: permissions === "person" ? person : permissions === "default" ? undefined : permissions,
      verify: verifies ? ({ key }) => world.oracle.verifyLater(key) : undefined,
      onWarning: world.warn,
      ...world.bug.options,
    };
  }

  /** From a process of its own, or through a run's outbox. `choose` gives `[order, key]`, or null for none. */
  order(delay, choose) {
    const { world } = this;
    return this.#start("order", delay, async () => {
      const chosen = choose();
      if (chosen === null) return;
      const [[process, running] = []] = this.#running;
      if (running === undefined || world.chance(0.5)) return this.#give(await this.#open({}), chosen);
      world.after(process, 0, () =>
        this.#give(running, chosen).catch((error) => this.#failed(error, "order")),
      );
    });
  }

  async #give(outbox, [order, key]) {
    const { world } = this;
    world.log(`orders ${order} ${key}`);
    if (order !== "prune") world.oracle.ordered(key, order);
    if (order === "prune") await outbox.prune({ olderThan: "0" });
    else if (order === "cancel") await outbox.cancel(key);
    else await outbox.resolve(key, order);
    world.count(`order:${order}`);
  }

  /** An order in the midst of the faults. */
  whim() {
    const { world } = this;
    const { oracle, scenario } = world;
    const keys = scenario.prompts.map(({ key }) => key);
    const key = keys.find((each) => isHeld(oracle.stateOf(each)) || oracle.stateOf(each) === "rejected");
    // To resolve a turn that no client can see is to vouch that it is over, and this user does not lie.
    const cannotVouch =
      scenario.traits.route === "socket" || oracle.runs.some((run) => run.isHidden && run.canAct);
    if (key === undefined || cannotVouch)
      return [world.pick("cancel", "cancel", "prune"), world.pick(...keys)];
    return [world.pick("resend", "continue", "done", "drop", "cancel"), key];
  }
}
