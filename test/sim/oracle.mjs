// Knows what the agents really did and what the user really said. A subclass holds the outbox or the
// proxy to its promises.

const areFellows = (one, other) =>
  one === other || (one.conversation !== null && one.conversation === other.conversation);

/** One time that an agent took up a prompt. */
class Run {
  isTurning = true;
  commands = 0;
  effects = [];
  /** Those of its effects that it asked for at the action boundary. */
  witnessed = [];
  said = "";
  /** It is in the session's saved history, or kept in memory to be merged into the next prompt. */
  isSaved = false;
  isKept = false;
  endedNormally = false;
  /** It answered `end_turn` of its own accord, be that behind a failure. */
  saidEndTurn = false;
  /** It said in words that it failed. No client can tell. */
  gaveUp = false;
  /** It asks at the action boundary before each effect. */
  isWitnessed = false;
  /** The agent itself killed a command of its in mid-run. */
  abortedCommand = false;
  /** No client can see whether it has stopped, so that is for the user to know. */
  isHidden = false;
  /** The user resolved it while it could act and was in sight. Had it been about to leave, they would have waited. */
  staysInSight = false;

  constructor(number, prompt, label, isFollowUp) {
    Object.assign(this, { number, prompt, isFollowUp, attempt: label.attempt, resends: label.resends });
  }

  get canAct() {
    return this.isTurning || this.commands > 0;
  }

  /** Why sending its prompt again would do harm, or null. */
  get weight() {
    if (this.effects.length > 0) return `did ${this.effects}`;
    if (this.isSaved || this.isKept) return "is part of the conversation";
    return this.canAct ? "can still act" : null;
  }
}

export class Oracle {
  runs = [];
  #witnessed = new Set();
  prompts = new Map();

  constructor(world) {
    this.world = world;
    for (const prompt of world.scenario.prompts) {
      const words = { resend: 0, continue: 0, done: 0, drop: 0, cancel: 0, verified: 0 };
      this.prompts.set(prompt.key, {
        key: prompt.key,
        conversation: prompt.conversation,
        effects: prompt.effects,
        words,
        /** As the store has it, and its place in the order stored. */
        row: null,
        place: 0,
        runs: [],
        /** By process, the attempt that it last committed. */
        labels: new Map(),
        /** The numbers of the attempts that were written, and of those that were called safe. */
        written: new Set(),
        safe: new Set(),
        /** The processes in which the user has ordered a resend that is not yet committed. */
        resenders: [],
        /** It was resent after its rejection, and so after later prompts. */
        wasRevived: false,
      });
    }
  }

  isDone(effect) {
    return this.runs.some(({ effects }) => effects.includes(effect));
  }

  wasWitnessed(effect) {
    return this.#witnessed.has(effect);
  }

  get mayHideOpenRuns() {
    return !this.runs.some((run) => run.staysInSight && run.canAct);
  }

  hideOpenRuns() {
    for (const run of this.runs) run.isHidden ||= run.canAct;
  }

  /** Called as the user gives an order, which may yet fail. */
  ordered(key, order) {
    const prompt = this.prompts.get(key);
    if (order !== "cancel") for (const run of prompt.runs) run.staysInSight ||= run.canAct;
    if (order !== "resend") prompt.words[order]++;
    else prompt.resenders.push(this.world.current);
  }

  /** The truth, as the user's own system would tell it. */
  verify(key) {
    const prompt = this.prompts.get(key);
    const done = prompt.effects.filter((effect) => this.isDone(effect)).length;
    if (done === 0) return "not-done";
    if (done < prompt.effects.length) return "unknown";
    prompt.words.verified++;
    return "done";
  }

  /** The user's system takes its time to answer. */
  async verifyLater(key) {
    const { world } = this;
    const answer = this.verify(key);
    await world.sleep(world.current, world.below(300));
    return answer;
  }

  /** Marks a prompt on its way out, so that we know which attempt an agent is acting on. */
  label(message) {
    const { params } = message;
    return { ...message, params: { ...params, label: this.labelOf(this.#promptIn(params), params) } };
  }

  #promptIn(params) {
    return this.prompts.get(params.prompt.at(-1)._meta.key);
  }

  /** An agent's handler has been given a prompt. */
  begin(params, mode) {
    const { world } = this;
    const prompt = this.#promptIn(params);
    const run = new Run(this.runs.length + 1, prompt, params.label, params.prompt.length > 1);
    const { key, words } = prompt;
    world.log(`run ${run.number} takes up ${key}, attempt ${run.attempt}`);
    if (prompt.safe.has(run.attempt))
      world.violate("safe is true", `attempt ${run.attempt} of ${key} runs after it was called safe`);
    if (run.isFollowUp) {
      world.count("event:follow-up");
      if (words.continue === 0 && !this.#mayGoOnUnasked(run))
        world.violate("nothing twice", `${key} got a follow-up that nobody allowed`);
    } else {
      const earlier = prompt.runs.find((each) => each.resends === run.resends && each.weight !== null);
      if (earlier)
        world.violate("nothing twice", `${key} runs again, and run ${earlier.number} ${earlier.weight}`);
    }
    const isFellow = (other) => areFellows(prompt, other);
    // Behind a socket, a witnessed turn may linger and wait for an answer. `acted` sees it if it gets one.
    const lingers = (each) =>
      each.isWitnessed && each.commands === 0 && world.scenario.traits.route === "socket";
    const open = this.runs.find((each) => each.canAct && !lingers(each) && isFellow(each.prompt));
    if (open) world.violate("order holds", `${key} begins while run ${open.number} can still act`);
    const overtaker = this.runs.find((each) => isFellow(each.prompt) && each.prompt.place > prompt.place);
    if (overtaker && !prompt.wasRevived)
      world.violate("order holds", `${key} runs after ${overtaker.prompt.key}`);
    if (mode !== (world.scenario.options.mode ?? "default"))
      world.violate("mode is restored", `${key} runs in the mode ${mode}`);
    this.runs.push(run);
    prompt.runs.push(run);
    return run;
  }

  #mayGoOnUnasked({ prompt, resends }) {
    const { options, traits } = this.world.scenario;
    if (options.onInterrupted === "continue") return true;
    if (options.onInterrupted === "hold") return false;
    this.world.count("event:follow-up-by-default");
    // The follow-up itself may be sent again, after an attempt that was proven to have done nothing.
    const last = prompt.runs.findLast((run) => run.resends === resends && run.weight !== null);
    return traits.witness !== "none" && (last === undefined || last.witnessed.length === last.effects.length);
  }

  acted(run, effect, isWitnessed) {
    const { world } = this;
    const { words, runs } = run.prompt;
    world.log(`run ${run.number} does ${effect}`);
    const earlier = runs.find((each) => each.resends === run.resends && each.effects.includes(effect));
    // With no request there is no guard, and a user who orders a follow-up has looked at what was done.
    const isGuarded = world.scenario.traits.tells === "asks" || (isWitnessed && this.wasWitnessed(effect));
    const isOrdered = words.continue > 0 && !isGuarded;
    if (earlier && !isOrdered)
      world.violate("nothing twice", `runs ${earlier.number} and ${run.number} both did ${effect}`);
    const later = this.runs.find((each) => each.number > run.number && areFellows(run.prompt, each.prompt));
    if (later) world.violate("order holds", `run ${run.number} acts after run ${later.number} has begun`);
    if (isWitnessed) this.#witnessed.add(effect);
    else this.#witnessed.delete(effect);
    run.effects.push(effect);
    if (isWitnessed) run.witnessed.push(effect);
  }

  calledSafe(prompt, attempt, reason) {
    prompt.safe.add(attempt);
    const run = prompt.runs.find((each) => each.attempt === attempt && each.weight !== null);
    if (run)
      this.world.violate("safe is true", `${prompt.key} is ${reason}, and run ${run.number} ${run.weight}`);
  }
}
