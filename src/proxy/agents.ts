import { setMaxListeners } from "node:events";
import type { Assumption } from "../core/assumptions.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { AgentRecords, Context, StartedAgent } from "../delivery/context.js";
import { Orphans } from "../delivery/orphans.js";
import { Supervisor } from "../delivery/supervisor.js";
import type { RelayedClient } from "./relayed-client.js";

const CALLER_LEFT: Failure = { cause: "client-crashed", detail: "the client has left" };

/** A supervisor, until it gives up. */
export interface Spell {
  readonly supervisor: Supervisor;
  readonly ender: AbortController;
  /** Why it gave up. */
  halt: Failure | null;
}

export function connectionOf(agent: Agent): RelayedClient {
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

/** Keeps an agent up for a caller. Where a run would end, the caller is told, and its next message tries again. */
export class Agents {
  private spell: Spell;
  private next: Promise<Spell> | null = null;
  private closed = false;
  private readonly hurrier = new AbortController();

  constructor(private readonly context: Context) {
    setMaxListeners(0, this.hurrier.signal);
    this.spell = this.begin();
  }

  /** The agent, if it is up just now. */
  get usable(): Agent | null {
    const { agent } = this.spell.supervisor;
    return agent?.usable && !this.spell.ender.signal.aborted ? agent : null;
  }

  async current(): Promise<Spell> {
    if (this.closed || !this.spell.ender.signal.aborted) return this.spell;
    this.next ??= this.spell.supervisor.stop().then(() => {
      if (!this.closed) this.spell = this.begin();
      this.next = null;
      return this.spell;
    });
    return this.next;
  }

  private begin(): Spell {
    const ender = new AbortController();
    const hurry = this.hurrier.signal;
    setMaxListeners(0, ender.signal);
    const halt = (failure: Failure): void => {
      spell.halt ??= failure;
      ender.abort();
    };
    const fail = (error: unknown): void =>
      halt({ cause: "client-crashed", detail: `acp-retry failed (${error})` });
    const control = { id: 1, ending: ender.signal, hurry, halt, fail };
    const spell: Spell = {
      supervisor: new Supervisor(this.context, control, new Orphans(this.context, hurry)),
      ender,
      halt: null,
    };
    return spell;
  }

  /** Nobody is left to wait for a turn, so none is drained. Commands still get their grace, unless `now`. */
  async close(how: "gently" | "now"): Promise<void> {
    const { supervisor, ender } = this.spell;
    this.closed = true;
    ender.abort();
    if (how === "now") this.hurrier.abort();
    for (const turn of supervisor.agent?.turns ?? []) turn.cut(CALLER_LEFT);
    await supervisor.stop();
  }
}
