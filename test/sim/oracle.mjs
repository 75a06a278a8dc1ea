// Knows what the agents really did and what the user really said. A subclass holds the outbox or the
// proxy to its promises.

/** One time that an agent took up a prompt. */
class Run {
  isTurning = true;
  commands = 0;
  effects = [];
  said = "";
  /** It is in the session's saved history, or kept in memory to be merged into the next prompt. */
  isSaved = false;
  isKept = false;
  endedNormally = false;
  /** It answered `end_turn` of its own accord, be that behind a failure. */
  saidEndTurn = false;
  /** It said in words that it failed. No client can tell. */
  gaveUp = false;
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
    const { key, words, conversation } = prompt;
    world.log(`run ${run.number} takes up ${key}, attempt ${run.attempt}`);
    if (prompt.safe.has(run.attempt))
      world.violate("safe is true", `attempt ${run.attempt} of ${key} runs after it was called safe`);
    if (run.isFollowUp) {
      world.count("event:follow-up");
      if (words.continue === 0 && world.scenario.options.onInterrupted !== "continue")
        world.violate("nothing twice", `${key} got a follow-up that nobody allowed`);
    } else {
      const earlier = prompt.runs.find((each) => each.resends === run.resends && each.weight !== null);
      if (earlier)
        world.violate("nothing twice", `${key} runs again, and run ${earlier.number} ${earlier.weight}`);
    }
    const isFellow = (other) =>
      other === prompt || (conversation !== null && other.conversation === conversation);
    const open = this.runs.find((each) => each.canAct && isFellow(each.prompt));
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

  acted(run, effect) {
    const { world } = this;
    const { words, runs } = run.prompt;
    world.log(`run ${run.number} does ${effect}`);
    const earlier = runs.find((each) => each.resends === run.resends && each.effects.includes(effect));
    // With no request there is no guard, and a user who orders a follow-up has looked at what was done.
    const isOrdered = words.continue > 0 && world.scenario.traits.tells !== "asks";
    if (earlier && !isOrdered)
      world.violate("nothing twice", `runs ${earlier.number} and ${run.number} both did ${effect}`);
    run.effects.push(effect);
  }

  calledSafe(prompt, attempt, reason) {
    prompt.safe.add(attempt);
    const run = prompt.runs.find((each) => each.attempt === attempt && each.weight !== null);
    if (run)
      this.world.violate("safe is true", `${prompt.key} is ${reason}, and run ${run.number} ${run.weight}`);
  }
}
