// A model of an ACP agent, v1 or v2: its sessions and its replay. It shares no code with the product.
import { AgentTurn } from "./agent-turn.mjs";

const MODES = ["default", "careful"];

export class Agent {
  /** The sessions that are open in this process. Their saved histories are in `world.histories`. */
  sessions = new Map();
  turns = new Set();
  #lastId = 0;

  constructor(world, tree) {
    this.world = world;
    this.tree = tree;
    this.traits = world.scenario.traits;
    this.isV2 = this.traits.protocol === 2;
    tree.process.atExit.push(() => {
      for (const { run } of this.turns) run.isTurning = false;
      for (const { kept } of this.sessions.values()) for (const { run } of kept) run.isKept = false;
    });
  }

  connect(write) {
    return { isOpen: true, asks: new Map(), send: (message) => write({ jsonrpc: "2.0", ...message }) };
  }

  /** Its turns go on, as far as they can without answers. */
  disconnect(client) {
    client.isOpen = false;
    for (const turn of this.turns) if (turn.client === client) turn.wake();
  }

  endOfInput(client) {
    this.disconnect(client);
    this.isLeaving = true;
    const { onEndOfInput } = this.traits;
    if (onEndOfInput === "claims-success") for (const turn of this.turns) turn.interrupt("end_turn");
    if (onEndOfInput === "exits" || this.turns.size === 0) this.world.kill(this.tree.process);
  }

  ended(turn) {
    this.turns.delete(turn);
    if (this.isLeaving && this.turns.size === 0) this.world.kill(this.tree.process);
  }

  ask(client, method, params, onAnswer) {
    const id = ++this.#lastId;
    client.asks.set(id, onAnswer);
    client.send({ id, method, params });
  }

  receive(client, { id, method, params, result }) {
    if (method === undefined) return client.asks.get(id)?.(result);
    const session = this.sessions.get(params.sessionId);
    if (method === "session/cancel") return session?.turn?.cancel();
    if (this.world.fault("agent-dies", 0.2)) return this.world.kill(this.tree.process);
    const answer = (result) => client.send({ id, result });
    const fail = (code, message) => client.send({ id, error: { code, message } });
    if (method === "initialize") return answer(this.#greeting());
    if (method === "authenticate" || method === "auth/login") return answer({});
    if (method === "session/new") return answer(this.#stateOf(this.#create()));
    if (method === "session/load" || method === "session/resume")
      return this.#reopen(client, params, method === "session/load" || "replayFrom" in params, answer, fail);
    if (session === undefined) return fail(-32002, "Session not found");
    if (method === "session/prompt") return new AgentTurn(this, client, session, id, params).play();
    if (method === "session/close") return answer({});
    if (method !== "session/set_mode" && method !== "session/set_config_option")
      return fail(-32601, "Method not found");
    session.mode = params.modeId ?? params.value;
    return answer(this.#stateOf(session));
  }

  #greeting() {
    const { reopens, witness } = this.traits;
    const actions = { version: 1, actions: true, provesActions: witness === "hooks" };
    const meta = witness !== "none" && { _meta: { "acp-retry": actions } };
    if (this.isV2)
      return {
        protocolVersion: 2,
        capabilities: { session: {}, ...meta },
        authMethods: [{ methodId: "key" }],
      };
    const sessionCapabilities = reopens === "resume" ? { resume: {}, close: {} } : {};
    const agentCapabilities = { loadSession: reopens !== "never", sessionCapabilities, ...meta };
    return { protocolVersion: 1, agentCapabilities, authMethods: [{ id: "key" }] };
  }

  #create() {
    const id = this.world.uniqueName("session");
    // Many agents save a session only with its first prompt.
    if (this.world.chance(0.9)) this.world.histories.set(id, []);
    return this.#open(id);
  }

  #open(id) {
    const { world, tree } = this;
    // Two processes that have one session open would each write its history.
    const other = world.homes.get(id) ?? tree;
    if (other !== tree && other.process.alive && other.parent === tree.parent)
      world.violate("order holds", `${id} is opened while ${other.process.name} still has it`);
    world.homes.set(id, tree);
    if (!this.sessions.has(id)) this.sessions.set(id, { id, mode: "default", turn: null, kept: [] });
    return this.sessions.get(id);
  }

  #stateOf({ id: sessionId, mode }) {
    if (this.world.scenario.options.mode === undefined) return { sessionId };
    if (!this.isV2)
      return { sessionId, modes: { currentModeId: mode, availableModes: MODES.map((id) => ({ id })) } };
    const options = MODES.map((value) => ({ value }));
    return {
      sessionId,
      configOptions: [{ configId: "mode", category: "mode", currentValue: mode, options }],
    };
  }

  async #reopen(client, { sessionId }, replays, answer, fail) {
    const { world } = this;
    const { histories } = world;
    const refuse = () => fail(world.pick(-32602, -32603, -32002), "Cannot load the session");
    if (!this.isV2 && this.traits.reopens === "never") return fail(-32601, "Method not found");
    if (world.fault("load-fails")) return refuse();
    if (world.fault("session-is-lost")) this.#wipe(sessionId, null);
    // An agent that forgets a prompt which it acted on does not keep these two assumptions.
    const mayReset = world.scenario.options.assume.every((fact) => fact === "asks-before-acting");
    if (mayReset && world.fault("session-is-reset")) this.#wipe(sessionId, []);
    if (!histories.get(sessionId) && !this.sessions.has(sessionId)) return refuse();
    const session = this.#open(sessionId);
    if (!replays) return answer(this.#stateOf(session));
    const isLate = this.traits.replays === "late";
    const update = (update) => client.send({ method: "session/update", params: { sessionId, update } });
    if (isLate) answer(this.#stateOf(session));
    for (const entry of [...(histories.get(sessionId) ?? []), ...session.kept]) {
      if (isLate) await world.sleep(this.tree.process, world.below(200));
      for (const each of this.#replayOf(entry)) update(each);
      if (world.fault("agent-dies", 0.3)) world.kill(this.tree.process);
    }
    if (this.isV2) update({ sessionUpdate: "replay_complete" });
    return isLate ? undefined : answer(this.#stateOf(session));
  }

  #wipe(sessionId, history) {
    for (const { run } of this.world.histories.get(sessionId) ?? []) run.isSaved = false;
    this.world.histories.set(sessionId, history);
  }

  #replayOf({ run, text }) {
    const isPlain = this.traits.replays !== "rechunked";
    const messageId = isPlain ? `user-${run.number}` : undefined;
    const pieces = isPlain ? [text] : ["<context>a folder</context>\n", text.slice(0, 2), text.slice(2)];
    const chunk = (sessionUpdate, text, messageId) => ({
      sessionUpdate,
      messageId,
      content: { type: "text", text },
    });
    const said = run.said === "" ? [] : [chunk("agent_message_chunk", run.said)];
    return [...pieces.map((piece) => chunk("user_message_chunk", piece, messageId)), ...said];
  }
}
