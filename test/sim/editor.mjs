// An editor in front of the proxy. It believes what it is told: after "safe to resend" it sends the message again.
import { openProxy, routeOf } from "./product.mjs";

const MOST_SENDS = 3;
const SET_UP_TRIES = 5;
const PATIENCE_MS = 300_000;
const REQUEST_CANCELLED = -32800;
const ALLOW = { outcome: { outcome: "selected", optionId: "allow" } };
const REJECT = { outcome: { outcome: "selected", optionId: "reject" } };

export class Editor {
  #waiting = new Map();
  /** On v2, by session: takes the end of the turn. */
  #ends = new Map();
  #lastId = 0;

  /** The proxy runs in the current process. */
  constructor(world, agent) {
    const { clock, processes, warn, scenario } = world;
    const { maxAttempts, timeout, idleTimeout, onSessionLost, onInterrupted, assume } = scenario.options;
    const process = world.current;
    this.world = world;
    this.isV2 = scenario.traits.protocol === 2;
    this.soon = (step) => world.after(process, 0, step);
    const options = {
      ...{ maxAttempts, timeout, idleTimeout, onSessionLost, onInterrupted, assume, onWarning: warn },
      verify: scenario.verifies ? ({ prompt }) => world.oracle.verifyLater(prompt[0]._meta.key) : undefined,
      ...world.bug.options,
    };
    const output = { write: (message) => this.soon(() => this.#receive(message)), drained: () => null };
    this.proxy = openProxy(routeOf({ agent }), options, { output, clock, processes });
  }

  #send(message) {
    this.world.log("editor ->", message);
    this.proxy.receive({ jsonrpc: "2.0", ...message });
  }

  #call(method, params) {
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  #receive(message) {
    const { world } = this;
    const { id, method, params } = message;
    world.log("editor <-", message);
    if (method === undefined) {
      const answer = this.#waiting.get(id);
      if (!this.#waiting.delete(id)) world.violate("nothing twice", `the request ${id} is answered twice`);
      answer?.(message);
    } else if (method === "session/request_permission") {
      void this.#permit(id, params);
    } else if (method.startsWith("_acp-retry/action")) {
      world.violate("threw", `the editor got ${method}`);
    } else if (params.update?.state === "idle") {
      this.#ends.get(params.sessionId)?.(params.update);
    }
  }

  async #permit(id, { sessionId, options, title, toolCall }) {
    const { world } = this;
    const { permissions } = world.scenario;
    if (permissions === "person") await world.sleep(world.current, world.below(300));
    if (!options.some(({ optionId }) => optionId === "continue"))
      return this.#send({ id, result: permissions === "deny-all" ? REJECT : ALLOW });
    const goesOn = world.chance(0.7) && world.oracle.mayContinue(sessionId, title ?? toolCall.title);
    return this.#send({
      id,
      result: { outcome: { outcome: "selected", optionId: goesOn ? "continue" : "stop" } },
    });
  }

  /** Gives the result of a step of the set-up, or undefined once the person has given up on it. */
  async #setUp(method, params) {
    const { world } = this;
    for (let tries = 0; tries < SET_UP_TRIES; tries++) {
      const reply = await Promise.race([this.#call(method, params), world.sleep(world.current, PATIENCE_MS)]);
      if (reply?.result !== undefined) return reply.result;
      // The proxy only passes these requests on, so over a silent link they wait for as long as the editor does.
      if (reply === undefined && world.struck.includes("link-goes-silent")) return undefined;
      await world.sleep(world.current, 2_000);
    }
    if (world.struck.length === 0) world.violate("every wait ends", `${method} failed with no fault`);
    return undefined;
  }

  async work() {
    const { prompts, traits } = this.world.scenario;
    if (!(await this.#setUp("initialize", { protocolVersion: traits.protocol, clientCapabilities: {} })))
      return;
    const threadOf = ({ conversation, key }) => conversation ?? key;
    const threads = [...new Set(prompts.map(threadOf))];
    await Promise.all(
      threads.map((name) => this.#converse(prompts.filter((each) => threadOf(each) === name))),
    );
    await this.proxy.close("gently");
  }

  async #converse(prompts) {
    const { oracle, scenario } = this.world;
    const { mode } = scenario.options;
    const { sessionId } = (await this.#setUp("session/new", { cwd: "/", mcpServers: [] })) ?? {};
    if (sessionId === undefined) return;
    const choice = this.isV2
      ? ["session/set_config_option", { sessionId, configId: "mode", value: mode }]
      : ["session/set_mode", { sessionId, modeId: mode }];
    if (mode !== undefined && !(await this.#setUp(...choice))) return;
    for (const { key, text } of prompts) {
      let end;
      for (let sends = 1; ; sends++) {
        oracle.sent(key, sessionId);
        end = await this.#prompt(key, sessionId, [{ type: "text", text, _meta: { key } }]);
        if (!oracle.told(key, end) || sends === MOST_SENDS) break;
      }
      // The person sees that the turn went wrong. Whether to wait for its work is then up to them.
      if (end.stopReason !== "end_turn") await oracle.settled(key);
    }
  }

  /** Gives `{ stopReason }` or `{ error }`. */
  async #prompt(key, sessionId, prompt) {
    const { world } = this;
    const cancel = () => {
      world.oracle.ordered(key, "cancel");
      this.#send({ method: "session/cancel", params: { sessionId } });
    };
    const isImpatient = world.chance(0.15 * world.scenario.orders);
    const timer = isImpatient && world.after(world.current, world.below(world.pick(300, 3_000)), cancel);
    const ended = new Promise((resolve) => this.#ends.set(sessionId, resolve));
    const { result, error } = await this.#call("session/prompt", { sessionId, prompt });
    const end = error !== undefined ? { error } : this.isV2 ? await ended : result;
    world.callOff(timer);
    // That is how v2 says that a prompt was cancelled before it was inserted.
    return error?.code === REQUEST_CANCELLED && error.data === undefined ? { stopReason: "cancelled" } : end;
  }
}
