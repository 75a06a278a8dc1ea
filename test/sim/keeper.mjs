// The keepers of one agent, as the product's port to processes shows them. A kept command outlives its agent's stop.
const POLL_MS = 50;

export class Keeper {
  /** By tool call id. */
  #calls = new Map();

  constructor(world, tree) {
    Object.assign(this, { world, tree });
  }

  expect(sessionId, toolCallId) {
    this.#calls.set(toolCallId, { sessionId, toolCallId, command: null });
  }

  keep(toolCallId, command) {
    this.#calls.get(toolCallId).command = command;
    command.isKept = true;
    command.isUnrecorded = this.world.fault("keeper-loses-the-result");
  }

  forget(sessionId) {
    for (const [id, call] of this.#calls) if (call.sessionId === sessionId) this.#calls.delete(id);
  }

  async results(sessionId, { timeoutMs, signal }) {
    const { world } = this;
    const waiter = world.current;
    const calls = [...this.#calls.values()].filter((call) => call.sessionId === sessionId);
    const running = () => calls.flatMap(({ command }) => (command?.alive ? command : []));
    const deadline = world.now + timeoutMs;
    while (running().length > 0 && world.now < deadline && !signal.aborted)
      await world.sleep(waiter, POLL_MS);
    const processState = waiter.alive && this.tree.killCommands(running());
    const results = calls.flatMap(({ toolCallId, command }) => {
      const result = command === null ? { status: "not-run" } : !command.isUnrecorded && command.result;
      return result ? { sessionId, toolCallId, ...result } : [];
    });
    if (results.some(({ status }) => status === "completed")) world.count("event:kept-result");
    return { results, running: processState !== "stopped", survives: processState === "running" };
  }
}
