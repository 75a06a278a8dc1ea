// The model agent's side of the action boundary, for one turn. It keeps the promises in spec/README.md.
export class Boundary {
  /** `turn.request` gives the client's result, or undefined if none will come. */
  constructor(turn) {
    const { world, agent, session, run, client } = turn;
    Object.assign(this, { turn, world, run, client, sessionId: session.id });
    this.hasHooks = agent.traits.witness === "hooks";
    this.keeper = agent.tree.keeper;
    this.keeper?.forget(session.id);
    run.isWitnessed = agent.traits.witness === "always";
  }

  /** Hooks that are off say nothing at all. */
  async proveItself() {
    if (!this.hasHooks || this.world.fault("hooks-are-off")) return;
    this.run.isWitnessed = true;
    await this.turn.request("_acp-retry/witness", { sessionId: this.sessionId, live: true });
  }

  cover(covered) {
    if (!this.run.isWitnessed || !this.turn.traits.covers) return;
    this.turn.agent.ask(this.client, "_acp-retry/witness", { sessionId: this.sessionId, covered }, () => {});
  }

  /** Gives whether the call may run. */
  async allows({ toolCallId, kind, title, rawInput: input }) {
    const { world, run, turn, sessionId } = this;
    if (run.isWitnessed && this.hasHooks && world.fault("hooks-stop")) {
      const report = { sessionId, live: false, reason: "its hooks have stopped" };
      if ((await turn.request("_acp-retry/witness", report)) === undefined) return false;
      run.isWitnessed = false;
    }
    if (!run.isWitnessed) return true;
    this.keeper?.expect(sessionId, toolCallId);
    const answer = await turn.request("_acp-retry/action", { sessionId, toolCallId, kind, title, input });
    if (answer?.run === false) world.count("event:action-refused");
    return answer?.run === true;
  }

  report(toolCallId, result) {
    if (!this.run.isWitnessed) return;
    const params = { sessionId: this.sessionId, toolCallId, ...result };
    this.client.send({ method: "_acp-retry/action_result", params });
  }
}
