// Knows what the agents really did and what the user really said, and holds the outbox to its promises.
const FINAL = ["completed", "cancelled", "rejected"];
const HELD = ["in-doubt", "interrupted"];
const SAFE = ["not-sent", "ledger-absent", "agent-rejected", "replay-absent", "verified"];

export const isFinal = (state) => FINAL.includes(state);
export const isHeld = (state) => HELD.includes(state);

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
  /** By key, in the order stored. */
  #stored = new Map();
  #prompts = new Map();

  constructor(world) {
    this.world = world;
    for (const prompt of world.scenario.prompts) {
      const words = { resend: 0, continue: 0, done: 0, drop: 0, cancel: 0, verified: 0 };
      this.#prompts.set(prompt.key, {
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

  stateOf(key) {
    return this.#prompts.get(key).row?.state;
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
    const prompt = this.#prompts.get(key);
    if (order !== "cancel") for (const run of prompt.runs) run.staysInSight ||= run.canAct;
    if (order !== "resend") prompt.words[order]++;
    else prompt.resenders.push(this.world.current);
  }

  /** The truth, as the user's own system would tell it. */
  verify(key) {
    const prompt = this.#prompts.get(key);
    const done = prompt.effects.filter((effect) => this.isDone(effect)).length;
    if (done === 0) return "not-done";
    if (done < prompt.effects.length) return "unknown";
    prompt.words.verified++;
    return "done";
  }

  /** Marks a prompt on its way out with the attempt that its writer last committed. */
  label(message) {
    const { params } = message;
    const prompt = this.#promptIn(params);
    const committed = prompt.labels.get(this.world.current);
    const isRepeat = committed === undefined || prompt.written.has(committed.attempt);
    // Only a ledger is sent an attempt again. Any other write with no commit behind it is a new attempt.
    const attempt =
      params._meta?.["acp-retry"].attempt ?? (isRepeat ? prompt.row.attempts.length + 1 : committed.attempt);
    const resends = attempt === committed?.attempt ? committed.resends : prompt.words.resend;
    prompt.written.add(attempt);
    return { ...message, params: { ...params, label: { attempt, resends } } };
  }

  #promptIn(params) {
    return this.#prompts.get(params.prompt.at(-1)._meta.key);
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

  /** Looks at the store after each write. */
  committed(tables) {
    for (const prompt of this.#prompts.values()) {
      const [before, row] = [prompt.row, tables.prompt(prompt.key)];
      if (row === before) continue;
      prompt.row = row;
      if (row === null) this.world.violate("nothing is lost", `${prompt.key} has left the store`);
      else if (before === null) prompt.place = this.#stored.set(prompt.key, prompt).size;
      else this.#changed(prompt, before, row, tables);
    }
  }

  #changed(prompt, before, row, tables) {
    const { world } = this;
    const { key, words } = prompt;
    const last = row.attempts.at(-1);
    if (world.trace) world.log(`${key} is ${row.state}`, [last?.evidence, row.failure?.detail]);
    if (row.attempts.length > before.attempts.length) this.#attempted(prompt, row);
    for (const [index, { evidence }] of row.attempts.entries()) {
      if (evidence !== before.attempts[index]?.evidence) this.#weighed(prompt, index + 1, evidence);
    }
    if (row.failure !== null && row.failure.cause !== before.failure?.cause)
      world.count(`cause:${row.failure.cause}`);
    if (row.state === before.state) return;
    if (row.state === "queued" && row.forgiven > before.forgiven && !row.continuing)
      this.#resent(prompt, before);
    else if (before.state === "rejected" && row.state === "queued") this.#resent(prompt, before);
    else if (before.state === "completed" || before.state === "cancelled")
      world.violate("nothing twice", `${key} was ${before.state}, and is ${row.state}`);
    if (isHeld(before.state) && (row.state === "sending" || row.state === "accepted"))
      world.count("event:held-rejoined");
    if (row.state === "completed" && words.done + words.verified === 0)
      this.#checkCompleted(prompt, tables.text(row.position));
    if (row.state === "cancelled" && words.cancel + words.drop === 0)
      world.violate("nothing is lost", `${key} is cancelled, and nobody asked for that`);
  }

  #resent(prompt, before) {
    const at = prompt.resenders.indexOf(this.world.current);
    if (at < 0) return this.world.violate("nothing twice", `${prompt.key} is resent in the user's name`);
    prompt.resenders.splice(at, 1);
    prompt.wasRevived ||= before.state === "rejected";
    return prompt.words.resend++;
  }

  #attempted(prompt, row) {
    const { world } = this;
    const { key, conversation } = prompt;
    prompt.labels.set(world.current, { attempt: row.attempts.length, resends: prompt.words.resend });
    if (row.cancelRequested) world.violate("nothing twice", `${key} is sent after it was cancelled`);
    for (const other of this.#stored.values()) {
      if (other === prompt || conversation === null || other.conversation !== conversation) continue;
      const { state } = other.row;
      if (!isFinal(state) && (other.place < prompt.place || state !== "queued"))
        world.violate("order holds", `${key} is sent while ${other.key} is ${state}`);
    }
  }

  #weighed(prompt, attempt, evidence) {
    const { world } = this;
    const runs = prompt.runs.filter((run) => run.attempt === attempt);
    world.count(`reason:${evidence}`);
    if (!SAFE.includes(evidence)) return;
    prompt.safe.add(attempt);
    const run = runs.find(({ weight }) => weight !== null);
    if (run)
      world.violate("safe is true", `${prompt.key} is ${evidence}, and run ${run.number} ${run.weight}`);
  }

  #checkCompleted({ key, runs, row, effects, words }, text) {
    const { world } = this;
    const run = runs.find(({ attempt }) => attempt === row.attempts.length);
    if (!run?.endedNormally)
      return world.violate("completed is true", `${key} had no turn that ended normally`);
    if (text !== run.said) return world.violate("completed is true", `${key} has the answer "${text}"`);
    const { permissions, traits } = world.scenario;
    const mayLack = run.gaveUp || words.cancel > 0 || (permissions === "deny-all" && traits.tells === "asks");
    const undone = mayLack ? undefined : effects.find((effect) => !this.isDone(effect));
    return undone && world.violate("completed is true", `${key} is completed without ${undone}`);
  }

  /** What `show` lists must include all that was done with our leave. */
  checkJournal(key, timeline) {
    const { runs, row } = this.#prompts.get(key);
    if (this.world.scenario.traits.tells !== "asks" || row.pruned) return;
    for (const { number, effects } of runs) {
      for (const effect of effects) {
        if (!timeline.some(({ id, status }) => id === `call-${number}-${effect}` && status === "granted"))
          this.world.violate("journal is whole", `run ${number} did ${effect}, and no grant is on record`);
      }
    }
  }
}
