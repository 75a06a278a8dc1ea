// One turn of the model agent. It tells the oracle what it really does, whatever it tells its client.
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

  constructor(agent, client, session, id, params) {
    Object.assign(this, { agent, client, session, id, world: agent.world, traits: agent.traits });
    this.text = params.prompt.map((block) => block.text).join("\n");
    this.run = this.world.oracle.begin(params, session.mode);
  }

  cancel() {
    if (this.traits.onCancel !== "works-on") this.interrupt("cancelled");
  }

  interrupt(stopReason) {
    this.#interruption ??= { stopReason, isPretence: true };
    if (this.#command?.processState === null) this.world.kill(this.#command);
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
    session.turn = null;
    this.#answer(ending);
    agent.ended(this);
  }

  async #work() {
    const { world, traits, run } = this;
    if (world.fault("agent-refuses")) {
      const claim = {
        verdict: "safe-to-resend",
        transient: world.chance(0.7),
        retryAfterMs: world.pick(0, 300),
      };
      return { error: { ...INTERNAL, data: { "acp-retry": claim } }, isRefusal: true };
    }
    await this.#beat(2);
    if (traits.saves === "first") this.#save();
    if (traits.inserts === "first") this.#insert();
    if (traits.speaks === "first") {
      await this.#beat();
      this.#say(`Run ${run.number} begins. `);
    }
    for (const effect of run.prompt.effects) {
      if (this.#skips(effect) || (await this.#use(effect))) continue;
      if (traits.onDenial === "ends-the-turn") return { stopReason: "end_turn", isNormal: true };
    }
    await this.#beat();
    this.#say(`Run ${run.number} is done.`);
    await this.#beat(0.5);
    return { stopReason: "end_turn", isNormal: true };
  }

  /** The guard cannot stop an agent that does not ask, so such an agent heeds what a follow-up lists. */
  #skips(effect) {
    const { tells, onFollowUp } = this.traits;
    const checks = onFollowUp === "checks-first" || tells === "nothing";
    const isListed = tells === "announces" && this.text.includes(effect);
    return this.run.isFollowUp && (checks || isListed) && this.world.oracle.isDone(effect);
  }

  /** Gives false if it is denied. */
  async #use(effect) {
    const { world, traits, run } = this;
    const toolCallId = `call-${run.number}-${effect}`;
    const toolCall = { toolCallId, title: effect, kind: "execute", rawInput: { command: effect } };
    const report = (sessionUpdate, fields) =>
      traits.tells !== "nothing" && this.#update({ sessionUpdate, ...fields });
    await this.#beat();
    report(this.agent.isV2 ? "tool_call_update" : "tool_call", { ...toolCall, status: "in_progress" });
    if (traits.tells === "asks") {
      const answer = await this.#ask(toolCall);
      if (answer !== "allow") {
        report("tool_call_update", { toolCallId, status: "failed" });
        if (this.#interruption) throw this.#interruption;
        return false;
      }
    }
    let isRunning = true;
    const onExit = () => {
      isRunning = false;
      this.wake();
    };
    this.#command = this.agent.tree.startCommand(run, () => world.oracle.acted(run, effect), onExit);
    if (world.fault("agent-dies")) world.kill(this.agent.tree.process);
    if (traits.tells !== "nothing" && !run.staysInSight && world.fault("agent-errs-and-works-on")) {
      run.isHidden ||= traits.route === "serve";
      throw { error: INTERNAL };
    }
    await this.#until(() => !isRunning);
    if (world.fault("agent-dies")) world.kill(this.agent.tree.process);
    // Also for a command that it killed, as real agents do.
    report("tool_call_update", { toolCallId, status: "completed" });
    if (this.#interruption) throw this.#interruption;
    return true;
  }

  async #ask(toolCall) {
    const { agent, client } = this;
    const subject = agent.isV2
      ? { title: toolCall.title, subject: { type: "tool_call", toolCall } }
      : { toolCall };
    let answer;
    agent.ask(client, { sessionId: this.session.id, ...subject, options: OPTIONS }, (given) => {
      answer = given;
      this.wake();
    });
    if (this.world.fault("agent-dies")) this.world.kill(agent.tree.process);
    await this.#until(() => answer !== undefined || this.#interruption !== null || !client.isOpen);
    return this.#interruption === null ? answer : "cancelled";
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
