import { sleep } from "../base/clock.js";
import { AgentFault, type Target } from "../core/agent-client.js";
import { backoffMs } from "../core/backoff.js";
import { FAILED_STARTS } from "../core/limits.js";
import type { OpenTurn } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import type { Failure } from "../core/verdicts.js";
import { Agent } from "./agent.js";
import type { ApprovalGate } from "./approval-gate.js";
import type { Context } from "./context.js";
import type { Orphans } from "./orphans.js";

/** The levers of the run that a supervisor works for. */
export interface RunControl {
  readonly id: number;
  /** Aborts when the run takes no more work. */
  readonly ending: AbortSignal;
  /** Aborts when it is asked to close. Until then a retired agent's turns have no limit. Without it they always have. */
  readonly closing?: AbortSignal | undefined;
  /** Aborts when it must stop now. */
  readonly hurry: AbortSignal;
  halt(failure: Failure): void;
  fail(error: unknown): void;
}

/** Work for a prompt that the user's cancel has to reach. */
export interface Cancellable {
  readonly key: string;
  cancel(): void;
  readonly approvals?: ApprovalGate | null;
}

/** Keeps one agent up for a run, and halts the run when none will come up. */
export class Supervisor {
  /** Failed starts in a row. */
  failures = 0;
  /** Conversations whose last set-up failed. The others get a try first, so that these cannot starve them. */
  readonly stumbled = new Set<string>();
  /** The prompts whose recovery waits for a command that outlived its agent. */
  readonly keptWaits = new Set<Cancellable>();
  private current: Agent | null = null;
  /** The earlier agents that were still draining when they were replaced. */
  private replaced: Agent[] = [];
  private starting: Promise<void> | null = null;
  private backoff: Promise<void> = Promise.resolve();
  private refusedLogin: Agent | null = null;

  constructor(
    private readonly context: Context,
    readonly run: RunControl,
    readonly orphans: Orphans,
  ) {
    run.ending.addEventListener("abort", () => {
      for (const { turns } of this.agents) for (const turn of turns) turn.leave();
    });
  }

  get host(): string | undefined {
    return this.context.target.host;
  }

  /** The latest agent, whatever its state. */
  get agent(): Agent | null {
    return this.current;
  }

  /** The latest agent, and those before it that have not been stopped yet. */
  get agents(): Agent[] {
    this.replaced = this.replaced.filter(({ isGone }) => !isGone);
    return this.current === null ? this.replaced : [...this.replaced, this.current];
  }

  /** The agents that have been, or may be, replaced while some of their turns run on. */
  get draining(): Agent[] {
    return this.context.policy.interactive ? [] : this.agents.filter(({ isDraining }) => isDraining);
  }

  /**
   * An agent that is up and logged in, or null once the run is ending. Name the conversation whose session is to be
   * opened: two agents on one session is how a prompt comes to run twice, so any that had it is stopped first.
   */
  async ready(conversationId?: string): Promise<Agent | null> {
    await this.backoff;
    while (!this.run.ending.aborted) {
      const holder = this.replaced.find(
        ({ isGone, sessions, halfOpen }) =>
          !isGone &&
          conversationId !== undefined &&
          (sessions.has(conversationId) || halfOpen.has(conversationId)),
      );
      if (holder !== undefined) {
        await holder.retire();
        continue;
      }
      if (this.current?.usable) return this.current;
      this.starting ??= this.restart().finally(() => {
        this.starting = null;
      });
      await this.starting;
    }
    return null;
  }

  get target(): Target {
    return this.context.target;
  }

  /** Whether the turn was left open in the agent that we still use. */
  hosts(turn: OpenTurn): boolean {
    return (
      turn.agent !== null && this.current?.usable === true && this.current.client.processTag === turn.agent
    );
  }

  /** Stops the agent that had this turn, be it ours or one that a dead run left. */
  async end(turn: OpenTurn): Promise<ProcessState> {
    const ours = this.agents.find(({ client }) => turn.agent !== null && client.processTag === turn.agent);
    if ((await ours?.retire(turn.since)) === "unknown") return "unknown";
    return this.orphans.end(turn);
  }

  /** Call once the run is ending. */
  async stop(): Promise<void> {
    await Promise.all(this.agents.map((agent) => agent.retire()));
    await this.starting?.catch(() => {});
  }

  /** As `stop`, and also the commands that a witness would keep going after their agent. */
  async stopWithCommands(): Promise<void> {
    const { agents, target } = this;
    const wait = { timeoutMs: 0, signal: this.run.hurry };
    await Promise.all(
      agents.map(async (agent) => {
        const { processTag } = agent.client;
        const sessions = [...agent.sessions.values()];
        await agent.retire();
        if (processTag !== null)
          await Promise.all(sessions.map(({ id }) => target.keptResults?.(processTag, id, wait)));
      }),
    );
  }

  private async restart(): Promise<void> {
    const retired = this.current?.retire();
    // New work need not wait for the turns that the old agent is still finishing.
    if (this.current === null || !this.draining.includes(this.current)) await retired;
    await this.orphans.sweep();
    await this.backoff;
    if (this.run.ending.aborted) return;
    let agent: Agent | null = null;
    try {
      agent = await this.connect();
      if (this.run.ending.aborted) return void (await agent.retire());
      await agent.client.greet();
      await this.context.records.bindTarget(this.context.target.name);
      agent.greeted = true;
      if (!agent.usable) throw new AgentFault({ cause: "start-failed", detail: "the agent ended at once" });
    } catch (error) {
      await agent?.retire();
      if (!(error instanceof AgentFault)) throw error;
      if (error.failure.cause === "auth-required") this.halt(error.failure, agent);
      // Some agents cannot run twice, as when they hold a lock or a port.
      else if (this.draining.length > 0) await Promise.all(this.draining.map((old) => old.retire()));
      else this.countFailure(error, agent);
    }
  }

  private async connect(): Promise<Agent> {
    const { records, target } = this.context;
    let agent: Agent | undefined;
    const client = await target.connect({
      recordProcesses: (processTag, processRecord) => {
        const saved = records.saveAgent({ processTag, processRecord });
        saved.catch(this.run.fail);
        return saved;
      },
      down: (failure) => agent?.down(failure),
      retiring: () => void agent?.retire(),
      ending: this.run.ending,
    });
    agent = new Agent(client, this.context, this.run);
    this.replaced = this.agents.filter(({ isGone }) => !isGone);
    this.current = agent;
    return agent;
  }

  /**
   * A session could not be set up. `round` is `failures` from before the try, so that conversations which
   * fail together count once.
   */
  setUpFailed(fault: AgentFault, agent: Agent, conversationId: string, round: number): void {
    const { cause } = fault.failure;
    // An agent may take only so many sessions, and a new process has room again. The prompt keeps its place.
    if (cause !== "auth-required" && agent.prompted && !fault.permanent && agent.hasRoomAfterRestart) {
      void agent.retire();
      return;
    }
    this.stumbled.add(conversationId);
    const lostMidWork = agent.dismissed || (agent.prompted && !agent.client.open);
    if (cause === "timeout") void agent.retire();
    if (cause === "auth-required") this.loginRefused(fault.failure, agent);
    else if (!lostMidWork && round === this.failures) this.countFailure(fault, agent);
  }

  /** The agent has done real work, so whatever failed before it was passing. */
  started(conversationId: string): void {
    this.failures = 0;
    this.stumbled.delete(conversationId);
  }

  loginAccepted(): void {
    this.refusedLogin = null;
  }

  /** A login can lapse, so with a method to use we start again once. Otherwise it takes a person. */
  loginRefused(failure: Failure, agent: Agent): void {
    const again = this.refusedLogin !== null && this.refusedLogin !== agent;
    this.refusedLogin = agent;
    if (again || !this.context.target.logsIn) this.halt(failure, agent);
    else void agent.retire();
  }

  private countFailure(fault: AgentFault, agent: Agent | null): void {
    if (this.run.ending.aborted) return;
    const { clock } = this.context;
    this.failures++;
    if (fault.permanent || this.failures >= FAILED_STARTS) {
      const times = fault.permanent ? "" : ` (${FAILED_STARTS} failed starts in a row)`;
      this.halt({ cause: "start-failed", detail: fault.failure.detail + times }, agent);
    } else {
      const wait = backoffMs({ failures: this.failures, random: clock.random() });
      this.backoff = sleep(clock, wait, this.run.ending);
    }
  }

  private halt(failure: Failure, agent: Agent | null): void {
    this.run.halt({ ...failure, stderr: agent?.client.stderrTail() ?? [] });
  }
}
