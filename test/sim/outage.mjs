// A time in which the model is down for every prompt, and what that may cost.
const INTERNAL = { code: -32603, message: "Internal error" };
const SAFE = { verdict: "safe-to-resend", transient: true };

export class Outage {
  /** How many prompts the model has failed. */
  #sends = 0;
  #sessions = new Set();

  constructor(world) {
    this.world = world;
    this.kind = world.scenario.traits.outage;
    this.lengthMs = this.kind === "none" ? 0 : world.pick(3_000, 20_000, 60_000);
    this.from = world.now + world.below(400);
    this.until = this.from + this.lengthMs;
  }

  /** How a turn that begins now ends, or null if the model is up. */
  ending(session) {
    const { world, kind } = this;
    if (world.now < this.from || world.now >= this.until) return null;
    if (this.#sends++ === 0) world.struck.push("outage");
    this.#sessions.add(session);
    world.disturb(this.until - world.now);
    world.log("the model is down");
    if (kind === "bare-errors") return { error: INTERNAL };
    const claim = kind === "retry-after" ? { ...SAFE, retryAfterMs: this.until - world.now } : SAFE;
    return { error: { ...INTERNAL, data: { "acp-retry": claim } }, isRefusal: true };
  }

  /** For one worker that met no other trouble. `states` are those in which its run left the prompts. */
  check(states) {
    const { world, kind } = this;
    const { options, orders, hasRival, permissions } = world.scenario;
    const isAlone = world.struck.join() === "outage" && orders === 0 && !hasRival;
    if (!isAlone || permissions === "default" || options.maxAttempts < 5) return;
    world.count("event:outage-alone");
    // Those in flight and two more start the pause, and each may have been retried once. Then the waits double.
    const probes = Math.ceil(Math.log2(this.lengthMs / 1_000 + 1));
    const most = kind === "retry-after" ? options.concurrency : 2 * (options.concurrency + 2) + probes;
    if (this.#sends > most)
      world.violate("an outage is cheap", `it took ${this.#sends} sends, and not ${most}`);
    // With no time stated, fewer than three conversations that fail look like bad prompts, and may use up attempts.
    const looksLikeBadPrompts = kind === "safe-refusals" && this.#sessions.size < 3;
    const allowed = looksLikeBadPrompts ? ["completed", "rejected"] : ["completed"];
    if (kind !== "bare-errors" && states.some((state) => !allowed.includes(state)))
      world.violate("an outage is cheap", `safe refusals left the prompts ${states}`);
  }
}
