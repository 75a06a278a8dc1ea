// One turn of the model agent. It tells the oracle what it really does, whatever it tells its client.
import { Boundary } from "./boundary.mjs";

const OPTIONS = [
  { optionId: "allow", kind: "allow_once", name: "Allow" },
  { optionId: "reject", kind: "reject_once", name: "Reject" },
];
const INTERNAL = { code: -32603, message: "Internal error" };
const BROKEN = {
  sessionUpdate: "session_info_update",
  _meta: { codex: { threadStatus: { type: "systemError" } } },
};

/** A step that ends the turn throws `{ stopReason }` or `{ error }`. */
export class AgentTurn {
  wake = () => {};
  #isInserted = false;
  #interruption = null;
  #command = null;
  #calls = 0;

  constructor(agent, client, session, id, params) {
    Object.assign(this, { agent, client, session, id, world: agent.world, traits: agent.traits });
    this.text = params.prompt.map((block) => block.text).join("\n");
    this.run = this.world.oracle.begin(params, session.mode);
    this.boundary = new Boundary(this);
  }

  cancel() {
    if (this.traits.onCancel !== "works-on") this.interrupt("cancelled");
  }

  interrupt(stopReason) {
    this.#interruption ??= { stopReason, isPretence: true };
    if (this.#command?.processState === null) {
      this.run.abortedCommand ||= this.#command.alive;
      this.world.kill(this.#command);
    }
    this.wake();
  }

  async play() {
    const { agent, session, run } = this;
    agent.turns.add(this);
    session.turn = this;
    const ending = await this.#work().catch((thrown) => {
      if (thrown instanceof Error) throw thrown;
      return thrown;
    });
    if (!agent.tree.process.alive) return;
    this.#remember(ending);
    run.isTurning = false;
    run.endedNormally = ending.isNormal === true;
    run.saidEndTurn = ending.stopReason === "end_turn" && !ending.isPretence;
    if (session.turn === this) session.turn = null;
    this.#answer(ending);
    agent.ended(this);
  }

  async #work() {
    const { world, traits, run } = this;
    const outage = world.outage.ending(this.session.id);
    if (outage !== null) return outage;
    if (world.fault("agent-refuses")) {
      const claim = {
        verdict: "safe-to-resend",
        transient: world.chance(0.7),
        retryAfterMs: world.pick(0, 300),
      };
      return { error: { ...INTERNAL, data: { "acp-retry": claim } }, isRefusal: true };
    }
    await this.boundary.proveItself();
    await this.#beat(2);
    if (traits.saves === "first") this.#save();
    if (traits.inserts === "first") this.#insert();
    if (traits.speaks === "first") {
      await this.#beat();
      this.#say(`Run ${run.number} begins. `);
    }
    for (const effect of run.prompt.effects) {
      if (await this.#carryOut(effect)) continue;
      if (traits.onDenial === "ends-the-turn") return { stopReason: "end_turn", isNormal: true };
    }
    await this.#beat();
    this.#say(`Run ${run.number} is done.`);
    await this.#beat(0.5);
    return { stopReason: "end_turn", isNormal: true };
  }

  /** Gives false if it is denied. */
  async #carryOut(effect) {
    const { oracle } = this.world;
    for (let asks = this.traits.onFollowUp === "insists" ? 3 : 1; asks > 0; ) {
      const outcome = await this.#use(effect);
      // After a failure it looks whether the work is done, and otherwise tries again.
      if (outcome === "done" || (outcome === "failed" && oracle.isDone(effect))) return true;
      if (outcome === "denied") asks--;
    }
    return false;
  }

  /** No guard can stop a call that is not asked for, or was not the first time. Then it heeds the follow-up. */
  #skips(effect) {
    const { tells, onFollowUp } = this.traits;
    const { oracle } = this.world;
    if (!this.run.isFollowUp || !oracle.isDone(effect)) return false;
    if (onFollowUp === "checks-first") return true;
    if (this.run.isWitnessed && oracle.wasWitnessed(effect)) return false;
    return tells === "nothing" || (tells === "announces" && this.text.includes(effect));
  }

  /** Gives "done", "failed" or "denied". */
  async #use(effect) {
    const { world, traits, run, boundary } = this;
    const { tree } = this.agent;
    if (this.#skips(effect)) return "done";
    const toolCallId = `call-${run.number}-${effect}-${++this.#calls}`;
    const toolCall = { toolCallId, title: effect, kind: "execute", rawInput: { command: effect } };
    const report = (sessionUpdate, fields) =>
      traits.tells !== "nothing" && this.#update({ sessionUpdate, ...fields });
    const giveUp = (outcome) => {
      report("tool_call_update", { toolCallId, status: "failed" });
      if (this.#interruption) throw this.#interruption;
      return outcome;
    };
    await this.#beat();
    boundary.cover(toolCallId);
    report(this.agent.isV2 ? "tool_call_update" : "tool_call", { ...toolCall, status: "in_progress" });
    if (!(await boundary.allows(toolCall))) return giveUp("denied");
    // Its hooks may have stopped just now.
    if (this.#skips(effect)) return giveUp("done");
    if (this.#interruption || (traits.tells === "asks" && !(await this.#isPermitted(toolCall)))) {
      boundary.report(toolCallId, { status: "not-run" });
      return giveUp("denied");
    }
    let isRunning = true;
    const onExit = () => {
      isRunning = false;
      if (command.result) boundary.report(toolCallId, command.result);
      this.wake();
    };
    const { isWitnessed } = run;
    const command = tree.startCommand(run, () => world.oracle.acted(run, effect, isWitnessed), onExit);
    this.#command = command;
    if (isWitnessed) tree.keeper?.keep(toolCallId, command);
    if (world.fault("agent-dies", command.isKept ? 8 : 1)) world.kill(tree.process);
    if (traits.tells !== "nothing" && !run.staysInSight && world.fault("agent-errs-and-works-on")) {
      run.isHidden ||= traits.route === "serve";
      throw { error: INTERNAL };
    }
    await this.#until(() => !isRunning);
    if (world.fault("agent-dies")) world.kill(tree.process);
    if (command.result?.status === "failed") return giveUp("failed");
    // Also for a command that it killed, as real agents do.
    report("tool_call_update", { toolCallId, status: "completed" });
    if (this.#interruption) throw this.#interruption;
    return "done";
  }

  async #isPermitted(toolCall) {
    const subject = this.agent.isV2
      ? { title: toolCall.title, subject: { type: "tool_call", toolCall } }
      : { toolCall };
    const params = { sessionId: this.session.id, ...subject, options: OPTIONS };
    return (await this.request("session/request_permission", params))?.outcome?.optionId === "allow";
  }

  /** Gives the client's result, or undefined if there is none or the turn is interrupted first. */
  async request(method, params) {
    const { agent, client } = this;
    let reply = null;
    agent.ask(client, method, params, (result) => {
      reply = { result };
      this.wake();
    });
    if (this.world.fault("agent-dies")) this.world.kill(agent.tree.process);
    await this.#until(() => reply !== null || this.#interruption !== null || !client.isOpen);
    return this.#interruption === null ? reply?.result : undefined;
  }

  async #until(holds) {
    while (!holds() || !this.agent.tree.process.alive) await new Promise((resolve) => (this.wake = resolve));
  }

  /** A moment between two steps, in which anything can go wrong. */
  async #beat(weight = 1) {
    const { world } = this;
    const { process } = this.agent.tree;
    await world.sleep(process, world.fault("agent-is-slow") ? 2_000 + world.below(7_000) : world.below(40));
    if (world.fault("agent-dies", weight)) world.kill(process);
    if (!process.alive || world.fault("agent-hangs")) await this.#until(() => !this.client.isOpen);
    if (this.#interruption) throw this.#interruption;
    if (world.fault("agent-errs", weight)) throw { error: INTERNAL };
    if (world.fault("agent-wants-login"))
      throw { error: { code: -32000, message: "Authentication required" } };
    if (world.fault("agent-stops-early")) throw { stopReason: world.pick("max_tokens", "refusal") };
    if (world.fault("agent-signals-failure")) {
      this.#update(BROKEN);
      throw { stopReason: "end_turn" };
    }
    if (!world.fault("agent-tells-failure-as-text")) return;
    this.#say("The provider is down.");
    this.run.gaveUp = true;
    throw { stopReason: "end_turn", isNormal: true };
  }

  #update(update) {
    this.client.send({ method: "session/update", params: { sessionId: this.session.id, update } });
  }

  #say(text) {
    this.#insert();
    this.run.said += text;
    this.#update({
      sessionUpdate: "agent_message_chunk",
      messageId: "answer",
      content: { type: "text", text },
    });
    if (this.traits.saves === "after-speaking") this.#save();
  }

  #insert() {
    if (!this.agent.isV2 || this.#isInserted) return;
    this.#isInserted = true;
    const messageId = `user-${this.run.number}`;
    this.#update({ sessionUpdate: "user_message", messageId, content: [{ type: "text", text: this.text }] });
    this.client.send({ id: this.id, result: { messageId } });
    this.#update({ sessionUpdate: "state_update", state: "running" });
  }

  #save() {
    const { run, text, session, world } = this;
    if (run.isSaved) return;
    run.isSaved = true;
    const merged = [...session.kept.splice(0), { run, text }];
    for (const entry of merged) Object.assign(entry.run, { isSaved: true, isKept: false });
    world.histories.set(session.id, [...(world.histories.get(session.id) ?? []), ...merged]);
  }

  #remember({ stopReason, isRefusal }) {
    const { run, text, session, traits } = this;
    const { histories } = this.world;
    if (stopReason === "cancelled" && traits.onCancel === "erases-the-turn") {
      run.isSaved = false;
      const others = histories.get(session.id)?.filter((entry) => entry.run !== run);
      histories.set(session.id, others);
    } else if (stopReason !== undefined) {
      this.#save();
    } else if (!isRefusal && !run.isSaved && traits.onError === "keeps-the-prompt") {
      run.isKept = true;
      session.kept.push({ run, text });
    }
  }

  #answer({ stopReason, error }) {
    const { client, id } = this;
    if (error === undefined) this.#insert();
    if (!this.#isInserted)
      return client.send(error === undefined ? { id, result: { stopReason } } : { id, error });
    return this.#update({
      sessionUpdate: "state_update",
      state: "idle",
      stopReason: stopReason ?? "error",
      error,
    });
  }
}
