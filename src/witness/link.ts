// The link to a known agent, with the witness in between. To the client it is an agent that asks before each action.

import type { Environment, Profile } from "../agents/profile.js";
import { ACTION, WITNESS } from "../core/actions.js";
import { messageOf } from "../core/errors.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { AgentLink, LinkListener, Message } from "../core/link.js";
import type { ProcessState, RunningCommand, StopOptions } from "../core/process-state.js";
import type { AgentCommand } from "../core/processes.js";
import { METHOD_NOT_FOUND } from "../rpc/peer.js";
import { forget, removeIfSpent, sparingKeepers } from "./kept-results.js";
import { listen } from "./questions.js";
import { createSpool, spoolFor } from "./spool.js";
import { type Ends, Witness } from "./witness.js";

const EXTENSION = "acp-retry";
const CAPABILITY = { version: 1, actions: true, provesActions: true };
const COMMAND_LENGTH = 200;

export type Spawn = (agent: AgentCommand, listener: LinkListener) => AgentLink;

export class WitnessedLink implements AgentLink {
  readonly #link: AgentLink;
  readonly #listener: LinkListener;
  readonly #processTag: string;
  /** Null if the spool could not be set up. The agent then runs as it is, and each turn says why. */
  #witness: Witness | null = null;
  #whyNot = "";
  #stopListening = (): void => {};
  /** Our own requests to the client. */
  readonly #asked = new Map<unknown, (response: Message | undefined) => void>();
  #requestsMade = 0;
  #initializeId: unknown;
  #isSending = false;
  #isDown = false;
  #stopping: Promise<ProcessState> | undefined;

  constructor(
    profile: Profile,
    agent: AgentCommand,
    processTag: string,
    listener: LinkListener,
    spawn: Spawn,
  ) {
    this.#listener = listener;
    this.#processTag = processTag;
    const env = { ...agent.env, ...this.#setUp(profile, agent) };
    this.#link = spawn(
      { ...agent, env },
      {
        message: (message, text) => {
          if (this.#witness?.passes(message) ?? true) this.#toClient(message, text);
        },
        noise: (text) => listener.noise(text),
        down: (end) => {
          this.#isDown = true;
          this.#dropRequests();
          listener.down(end);
        },
      },
    );
  }

  /** Gives what to add to the agent's environment. */
  #setUp(profile: Profile, { args, env: own }: AgentCommand): Environment {
    const env = { ...process.env, ...own };
    try {
      const spool = spoolFor(this.#processTag);
      const kit = createSpool(spool, profile.name);
      const added = profile.environment(kit, env);
      const witness = new Witness({ profile, spool, kit, args, env }, this.#ends());
      this.#stopListening = listen(spool, (question) => witness.answer(question));
      this.#witness = witness;
      return added;
    } catch (error) {
      this.#whyNot = `the agent's hooks could not be set up (${messageOf(error)})`;
      void forget(this.#processTag);
      return {};
    }
  }

  #ends(): Ends {
    const isWell = (): boolean => !this.#isDown && this.#link.open;
    return {
      get agentIsWell() {
        return isWell();
      },
      request: (method, params) => this.#request(method, params),
      notify: (method, params) => this.#isDown || this.#listener.message({ jsonrpc: "2.0", method, params }),
      toAgent: (message) => this.#link.send(message),
      toClient: (message) => this.#toClient(message),
    };
  }

  async #request(method: string, params: object): Promise<unknown> {
    if (this.#isDown || this.#stopping !== undefined) return undefined;
    const id = `${EXTENSION}:witness:${++this.#requestsMade}`;
    const answer = new Promise<Message | undefined>((resolve) => this.#asked.set(id, resolve));
    // What is asked from inside `send` must not reach the client before `send` has returned.
    if (this.#isSending) await Promise.resolve();
    this.#listener.message({ jsonrpc: "2.0", id, method, params });
    const { result, error } = (await answer) ?? { error: "none will come" };
    // A client that does not know the boundary, such as an editor behind `serve`, relies on none.
    if (method === ACTION && fieldsOf(error).code === METHOD_NOT_FOUND) return { run: true };
    return error === undefined ? (result ?? {}) : undefined;
  }

  #dropRequests(): void {
    for (const resolve of this.#asked.values()) resolve(undefined);
  }

  #toClient(message: Message, text?: string): void {
    const isGreeting = message.id === this.#initializeId && message.result !== undefined;
    if (!isGreeting) this.#listener.message(message, text);
    else {
      this.#initializeId = undefined;
      this.#listener.message({ ...message, result: withCapability(fieldsOf(message.result)) });
    }
  }

  send(message: Message): boolean {
    const { id, method } = message;
    const resolve = method === undefined ? this.#asked.get(id) : undefined;
    if (resolve !== undefined) {
      this.#asked.delete(id);
      resolve(message);
      return this.open;
    }
    if (method === "initialize") this.#initializeId = id;
    this.#isSending = true;
    try {
      if (this.#witness !== null) return this.#witness.fromClient(message);
      const { sessionId } = fieldsOf(message.params);
      if (method === "session/prompt")
        void this.#request(WITNESS, { sessionId, live: false, reason: this.#whyNot });
      return this.#link.send(message);
    } finally {
      this.#isSending = false;
    }
  }

  stop(options: StopOptions): Promise<ProcessState> {
    this.#stopping ??= this.#stop(options);
    return this.#stopping;
  }

  async #stop(options: StopOptions): Promise<ProcessState> {
    const isClean = options.busySince === null && this.open;
    this.#dropRequests();
    const state = await this.#link.stop(sparingKeepers(this.#processTag, options));
    this.#stopListening();
    await this.#witness?.calls.close();
    // After a crash, or with a turn unfinished, recovery needs the spool and calls `forget` itself.
    if (isClean) await forget(this.#processTag);
    else if (this.#witness !== null) removeIfSpent(spoolFor(this.#processTag));
    return state;
  }

  /** Shows a kept command as the model wrote it, and leaves out our own scripts. */
  async commandsSince(since: number): Promise<RunningCommand[]> {
    const running = await this.#link.commandsSince(since);
    if (running.length === 0) return running;
    const kept = this.#witness?.calls.commandsByPid();
    return running.flatMap(({ pid, command }) => {
      const title = kept?.get(pid)?.slice(0, COMMAND_LENGTH);
      if (title !== undefined) return { pid, command: title };
      return command.includes(this.#processTag) ? [] : { pid, command };
    });
  }

  stopCommands(commands: readonly RunningCommand[]): Promise<ProcessState> {
    return this.#link.stopCommands(commands);
  }

  get open(): boolean {
    return this.#link.open;
  }

  get inputClosed(): boolean {
    return this.#link.inputClosed;
  }

  stderrTail(): string[] {
    return this.#link.stderrTail();
  }

  pause(): void {
    this.#link.pause();
  }

  resume(): void {
    this.#link.resume();
  }

  drained(): Promise<void> | null {
    return this.#link.drained();
  }
}

function withCapability(result: Fields): Fields {
  const key = Number(result.protocolVersion) >= 2 ? "capabilities" : "agentCapabilities";
  const capabilities = fieldsOf(result[key]);
  const meta = fieldsOf(capabilities._meta);
  const _meta = { ...meta, [EXTENSION]: { ...CAPABILITY, ...fieldsOf(meta[EXTENSION]) } };
  return { ...result, [key]: { ...capabilities, _meta } };
}
