// Holds the outbox to its promises, by looking at its store after each write.
import { Oracle } from "./oracle.mjs";

const FINAL = ["completed", "cancelled", "rejected"];
const HELD = ["in-doubt", "interrupted"];
const SAFE = ["not-sent", "ledger-absent", "agent-rejected", "replay-absent", "verified"];

export const isFinal = (state) => FINAL.includes(state);
export const isHeld = (state) => HELD.includes(state);

export class OutboxOracle extends Oracle {
  /** By key, in the order stored. */
  #stored = new Map();

  stateOf(key) {
    return this.prompts.get(key).row?.state;
  }

  /** The attempt that the prompt's writer last committed. */
  labelOf(prompt, params) {
    const committed = prompt.labels.get(this.world.current);
    const isRepeat = committed === undefined || prompt.written.has(committed.attempt);
    // Only a ledger is sent an attempt again. Any other write with no commit behind it is a new attempt.
    const attempt =
      params._meta?.["acp-retry"].attempt ?? (isRepeat ? prompt.row.attempts.length + 1 : committed.attempt);
    prompt.written.add(attempt);
    return { attempt, resends: attempt === committed?.attempt ? committed.resends : prompt.words.resend };
  }

  committed(rows) {
    for (const prompt of this.prompts.values()) {
      const { prompt: row = null, text } = rows.find((each) => each.prompt.key === prompt.key) ?? {};
      const before = prompt.row;
      if (row === before) continue;
      prompt.row = row;
      if (row === null) this.world.violate("nothing is lost", `${prompt.key} has left the store`);
      else if (before === null) prompt.place = this.#stored.set(prompt.key, prompt).size;
      else this.#changed(prompt, before, row, text);
    }
  }

  #changed(prompt, before, row, text) {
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
    if (row.state === "completed" && words.done + words.verified === 0) this.#checkCompleted(prompt, text);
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
    this.world.count(`reason:${evidence}`);
    if (SAFE.includes(evidence)) this.calledSafe(prompt, attempt, evidence);
  }

  #checkCompleted({ key, runs, row, effects, words }, text) {
    const { world } = this;
    const run = runs.find(({ attempt }) => attempt === row.attempts.length);
    if (!run?.endedNormally)
      return world.violate("completed is true", `${key} had no turn that ended normally`);
    // The product puts a blank line where a tool call came between two texts.
    if (text?.replaceAll("\n\n", "") !== run.said)
      return world.violate("completed is true", `${key} has the answer "${text}"`);
    const { permissions, traits } = world.scenario;
    const mayLack = run.gaveUp || words.cancel > 0 || (permissions === "deny-all" && traits.tells === "asks");
    const undone = mayLack ? undefined : effects.find((effect) => !this.isDone(effect));
    return undone && world.violate("completed is true", `${key} is completed without ${undone}`);
  }

  /** What `show` lists must include all that was done with our leave. */
  async checkJournals(store) {
    for (const prompt of this.#stored.values())
      this.#checkJournal(prompt, await store.timeline(prompt.row.position));
  }

  #checkJournal({ runs, row }, timeline) {
    if (row.pruned) return;
    const { world } = this;
    for (const { number, effects, witnessed } of runs) {
      for (const effect of effects) {
        const lines = timeline.filter(({ id }) => id?.startsWith(`call-${number}-${effect}-`));
        const lacks = (what) =>
          world.violate("journal is whole", `run ${number} did ${effect}, and no ${what} is on record`);
        if (world.scenario.traits.tells === "asks" && !lines.some(({ status }) => status === "granted"))
          lacks("grant");
        if (witnessed.includes(effect) && !lines.some(({ boundary }) => boundary === "asked"))
          lacks("request");
      }
    }
  }
}
