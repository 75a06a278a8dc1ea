import { sleep } from "../base/clock.js";
import type { Target } from "../core/agent-client.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import type { Context } from "./context.js";
import { Host } from "./host.js";
import { pauseConversation } from "./open-session.js";
import type { Orphans } from "./orphans.js";
import { type Cancellable, type RunControl, Supervisor } from "./supervisor.js";

/** Between two rounds of trying to reach a host that is down. */
const REST_MS = 2_000;

/** One target for a set of addresses. Their order and any repeats make no difference. */
export function setOf(members: readonly Target[]): Target {
  const byName = new Map(members.map((member) => [member.name, member]));
  const names = [...byName.keys()].sort();
  const hosts = names.map((host) => ({ ...(byName.get(host) as Target), name: names.join(" "), host }));
  return { ...(hosts[0] as Target), hosts };
}

/** Gives each job the supervisor of its conversation's host. The run halts only when every host is down. */
export class AgentPool {
  private readonly hosts: Host[];
  private readonly watches = new Set<Promise<void>>();

  constructor(
    private readonly context: Context,
    readonly run: RunControl,
    readonly orphans: Orphans,
    /** A host is up again, and the conversations that were paused over these keys can go on. */
    private readonly onBack: (keys: readonly string[]) => Promise<void>,
  ) {
    this.hosts = (context.target.hosts ?? [context.target]).map(
      (target) =>
        new Host(
          target.host,
          run,
          (control) => new Supervisor({ ...context, target }, control, orphans),
          (host, failure) => this.wentDown(host, failure),
        ),
    );
  }

  get turns(): Cancellable[] {
    return this.hosts.flatMap(({ supervisor }) => [
      ...supervisor.agents.flatMap(({ turns }) => [...turns]),
      ...supervisor.keptWaits,
    ]);
  }

  /** Conversations whose last set-up failed. */
  get stumbled(): string[] {
    return this.hosts.flatMap(({ supervisor }) => [...supervisor.stumbled]);
  }

  /** Conversations whose session is in an agent that drains. They can go on only once that has stopped. */
  get waitingForDrain(): string[] {
    return this.draining.flatMap(({ sessions }) => [...sessions.keys()]);
  }

  /** How many turns have ended in an agent that drains, and only wait for it to stop. */
  get endedInDrain(): number {
    return this.draining.flatMap(({ turns }) => [...turns]).filter(({ state }) => state.phase === "quiet")
      .length;
  }

  /** How many prompts wait for their agent's other turns to end. */
  get waitingForSeat(): number {
    return this.hosts.reduce((sum, { supervisor }) => sum + (supervisor.agent?.seats.waiters ?? 0), 0);
  }

  private get draining(): Agent[] {
    return this.hosts.flatMap(({ supervisor }) => supervisor.draining);
  }

  /** Takes one step for the job, and gives the supervisor that it had. */
  async work(claimed: ClaimedPrompt, step: (supervisor: Supervisor) => Promise<void>): Promise<Supervisor> {
    const host = this.homeOf(claimed) ?? this.leastBusy();
    // Taken once: a step that began before its host went down must not go on with the next supervisor.
    const supervisor = host.supervisorForWork;
    host.load++;
    await step(supervisor).finally(() => host.load--);
    const wasDown = supervisor.run.ending.aborted && !this.run.ending.aborted;
    // One that has no session yet is claimed again, and goes to another host.
    if (!wasDown || this.homeOf(claimed) !== host) return supervisor;
    if (claimed.prompt.state === "queued" && host.failure !== null)
      await pauseConversation(claimed, host.failure);
    if (claimed.conversation.pausedBy !== null) host.stranded.add(claimed.prompt.key);
    if (host.failure === null) await this.resumeConversations(host);
    return supervisor;
  }

  /** Call once the run is ending. */
  async stop(): Promise<void> {
    await Promise.all([...this.hosts.map(({ supervisor }) => supervisor.stop()), ...this.watches]);
  }

  async stopWithCommands(): Promise<void> {
    await Promise.all(this.hosts.map(({ supervisor }) => supervisor.stopWithCommands()));
  }

  private homeOf({ conversation }: ClaimedPrompt): Host | undefined {
    const { session } = conversation;
    return session === null ? undefined : this.hosts.find(({ name }) => name === session.host);
  }

  /** Ties fall by chance, or every process would favour the same host. */
  private leastBusy(): Host {
    const ranked = this.hosts.map((host) => ({
      host,
      lot: this.hosts.length > 1 ? this.context.clock.random() : 0,
    }));
    ranked.sort((a, b) => a.host.doubt - b.host.doubt || a.host.load - b.host.load || a.lot - b.lot);
    return (ranked[0] as { host: Host }).host;
  }

  private wentDown(host: Host, failure: Failure): void {
    if (this.hosts.every((each) => each.failure !== null)) {
      this.run.halt(failure);
      return;
    }
    this.context.warn(`${host.name} is down, and its conversations wait for it: ${failure.detail}`);
    const watch = this.watch(host)
      .catch(this.run.fail)
      .finally(() => this.watches.delete(watch));
    this.watches.add(watch);
  }

  /** Tries the host on the side, so that it takes up none of the run's concurrency. */
  private async watch(host: Host): Promise<void> {
    do {
      await host.supervisor.stop();
      await sleep(this.context.clock, REST_MS, this.run.ending);
      if (this.run.ending.aborted) return;
    } while (!(await host.revive()));
    await this.resumeConversations(host);
  }

  private async resumeConversations({ stranded }: Host): Promise<void> {
    const keys = [...stranded];
    stranded.clear();
    await this.onBack(keys);
  }
}
