import { setMaxListeners } from "node:events";
import type { Assumption } from "../core/assumptions.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { AgentRecords, Context, StartedAgent } from "../delivery/context.js";
import { Orphans } from "../delivery/orphans.js";
import { Supervisor } from "../delivery/supervisor.js";
import type { RelayedClient } from "./relayed-client.js";

const EDITOR_LEFT: Failure = { cause: "client-crashed", detail: "the client has left" };

/** A supervisor, until it gives up. */
export interface Supervision {
  readonly supervisor: Supervisor;
  readonly ender: AbortController;
  /** Why it gave up. */
  halt: Failure | null;
}

export function clientOf(agent: Agent): RelayedClient {
  return agent.client as RelayedClient;
}

/** A proxy has no earlier run, so it has no orphans to find, and no outbox to tie to its agent. */
export function agentRecordsInMemory(): AgentRecords {
  const agents = new Map<string, StartedAgent>();
  const refuted = new Set<Assumption>();
  return {
    saveAgent: async (agent) => void agents.set(agent.processTag, agent),
    removeAgent: async (processTag) => void agents.delete(processTag),
    findAgent: async (processTag) => agents.get(processTag) ?? null,
    orphans: async () => [],
    bindTarget: async () => {},
    refuted: async () => [...refuted],
    refute: async (assumption) => void refuted.add(assumption),
  };
}

/** Keeps an agent up for an editor. Where a run would end, the editor is told, and its next message tries again. */
export class Agents {
  private supervision: Supervision;
  private next: Promise<Supervision> | null = null;
  private closed = false;
  private readonly hurrier = new AbortController();

  constructor(private readonly context: Context) {
    setMaxListeners(0, this.hurrier.signal);
    this.supervision = this.begin();
  }

  /** The last agent that was started, whatever its state. */
  get latest(): Agent | null {
    return this.supervision.supervisor.agent;
  }

  /** The agent, if it is up just now. */
  get usable(): Agent | null {
    const { agent } = this.supervision.supervisor;
    return agent?.usable && !this.supervision.ender.signal.aborted ? agent : null;
  }

  async current(): Promise<Supervision> {
    if (this.closed || !this.supervision.ender.signal.aborted) return this.supervision;
    this.next ??= this.supervision.supervisor.stop().then(() => {
      if (!this.closed) this.supervision = this.begin();
      this.next = null;
      return this.supervision;
    });
    return this.next;
  }

  /** Stops the commands of a prompt that have outlived their agent, if recovery is waiting for any. */
  stopKeptCommands(key: string): void {
    for (const wait of this.supervision.supervisor.keptWaits) if (wait.key === key) wait.cancel();
  }

  private begin(): Supervision {
    const ender = new AbortController();
    const hurry = this.hurrier.signal;
    setMaxListeners(0, ender.signal);
    const halt = (failure: Failure): void => {
      supervision.halt ??= failure;
      ender.abort();
    };
    const fail = (error: unknown): void =>
      halt({ cause: "client-crashed", detail: `acp-retry failed (${error})` });
    const control = { id: 1, ending: ender.signal, hurry, halt, fail };
    const supervision: Supervision = {
      supervisor: new Supervisor(this.context, control, new Orphans(this.context, hurry)),
      ender,
      halt: null,
    };
    return supervision;
  }

  /** Nobody is left to wait for a turn, so none is drained. Commands still get their grace, unless `now`. */
  async close(how: "gently" | "now"): Promise<void> {
    const { supervisor, ender } = this.supervision;
    this.closed = true;
    ender.abort();
    if (how === "now") this.hurrier.abort();
    for (const turn of supervisor.agent?.turns ?? []) turn.cut(EDITOR_LEFT);
    await supervisor.stop();
  }
}
