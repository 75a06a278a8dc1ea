// Holds the proxy to what it tells the editor.
import { Oracle } from "./oracle.mjs";

export class EditorOracle extends Oracle {
  /** By session, the prompt that the editor waits for. */
  #open = new Map();
  #sends = 0;

  sent(key, sessionId) {
    const prompt = this.prompts.get(key);
    this.#open.set(sessionId, prompt);
    Object.assign(prompt, { send: ++this.#sends, isAnswered: false });
    prompt.place ||= this.#sends;
    prompt.written.clear();
  }

  /** All the writes for one message of the editor's count as one attempt, since they get one verdict. */
  labelOf(prompt, params) {
    const isRejoin = params._meta?.["acp-retry"] !== undefined && prompt.written.size > 0;
    if (prompt.isAnswered && !isRejoin)
      this.world.violate("nothing twice", `${prompt.key} is written after the editor had its answer`);
    prompt.written.add(prompt.send);
    return { attempt: prompt.send, resends: 0 };
  }

  /** The person is asked whether to go on. They do not if they are told that the old turn may still be at work. */
  mayContinue(sessionId, question) {
    if (question.includes("not seen to stop")) return false;
    this.ordered(this.#open.get(sessionId).key, "continue");
    return true;
  }

  /** Gives whether the editor was told that it is safe to send the message again. */
  told(key, { stopReason, error }) {
    const { world } = this;
    const prompt = this.prompts.get(key);
    const claim = error?.data?.["acp-retry"];
    prompt.isAnswered = true;
    world.count(`editor:${claim?.verdict ?? stopReason}`);
    if (error !== undefined && claim === undefined)
      world.violate("nothing is lost", `${key} failed with no verdict`);
    if (stopReason === "end_turn" && prompt.words.verified === 0 && !prompt.runs.at(-1)?.saidEndTurn)
      world.violate("completed is true", `${key} had no turn that ended normally`);
    if (stopReason === "cancelled" && prompt.words.cancel === 0)
      world.violate("nothing is lost", `${key} is cancelled, and nobody asked for that`);
    const isUntroubled = world.struck.length === 0 && prompt.words.cancel === 0;
    if (stopReason !== "end_turn" && isUntroubled && world.scenario.orders === 0)
      world.violate("no needless hold", `${key} failed with no fault`);
    if (claim?.verdict !== "safe-to-resend") return false;
    this.calledSafe(prompt, prompt.send, claim.reason);
    return claim.cause !== "session-lost";
  }

  async settled(key) {
    const { world } = this;
    const { runs } = this.prompts.get(key);
    const process = world.current;
    // A message that is stuck on its way to the agent may yet begin a turn.
    await world.sleep(process, Math.max(0, world.disturbedUntil - world.now + 10));
    // A turn that hangs can act no more once its agent has lost its client, so the wait has a bound.
    for (let waits = 0; waits < 30 && runs.some((run) => run.canAct); waits++)
      await world.sleep(process, 1_000);
  }
}
