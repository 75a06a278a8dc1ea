import { setMaxListeners } from "node:events";
import type { Clock } from "../base/clock.js";
import {
  type AgentClient,
  AgentFault,
  type OpenedTurn,
  type Outgoing,
  type TurnListener,
} from "../core/agent-client.js";
import type { TurnStatus } from "../core/attempts.js";
import type { Session, Settings, TaskLinks, TurnRef } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import type { Endpoint } from "./endpoint.js";
import { EXTENSION_URI } from "./extension.js";
import { brief, failureOf, nameOf } from "./failures.js";
import { LinkError, StatusError } from "./http.js";
import { Remote } from "./remote.js";
import { ledgerOf, lookFor, type Sighting } from "./search.js";
import { isWaiting, stampOf } from "./task.js";
import { TaskTurn } from "./task-turn.js";

/** A turn that has ended in any way is joined, and then tells how. */
const STATUSES: Readonly<Record<Sighting["type"], TurnStatus>> = {
  ...{ running: "running", answered: "completed", failed: "interrupted", purged: "interrupted" },
  ...{ absent: "absent", pruned: "pruned", foreign: "foreign", unlisted: "unlisted" },
};

/** A2A behind the dialect's port. A session is a context, a wire key is a `messageId`, and a turn is in a task. */
export class A2aClient implements AgentClient {
  readonly processTag = null;
  readonly inputClosed = false;
  readonly protocol = 1;
  readonly canReopen = true;
  readonly canClose = true;
  ledger: string | null = null;
  private readonly ender = new AbortController();
  private greeted: Remote | null = null;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly clock: Clock,
    private readonly warn: (message: string) => void,
  ) {
    // Every conversation that reads listens.
    setMaxListeners(0, this.ender.signal);
  }

  get open(): boolean {
    return !this.ender.signal.aborted;
  }

  private get remote(): Remote {
    return this.greeted as Remote;
  }

  stderrTail(): string[] {
    return [];
  }

  /** Asks a plain server for a ledger too: a wrong address or token then shows in a read, and costs no prompt a hold. */
  async greet(): Promise<void> {
    const remote = await Remote.open(this.endpoint, this.ender.signal);
    this.greeted = remote;
    try {
      const ledger = await ledgerOf(remote, this.ender.signal);
      this.ledger = remote.declaresLedger ? ledger : null;
    } catch (error) {
      const isGate = error instanceof StatusError && error.status !== 403;
      const isUnusable = error instanceof LinkError || nameOf(error) === "VersionNotSupportedError";
      if (remote.declaresLedger || isGate || isUnusable) throw this.fault(error, "a first read");
    }
  }

  /** Said before the send, since the server's refusal would be no proof, and would hold the prompt. */
  objection(): string | null {
    const named = new Headers(this.endpoint.headers).get("a2a-extensions")?.split(/\s*,\s*/) ?? [];
    const lacking = this.remote.card.capabilities?.extensions?.find(
      ({ uri, required }) => required && uri !== EXTENSION_URI && !named.includes(uri),
    );
    return lacking ? `the agent requires the extension ${brief(lacking.uri, this.endpoint)}` : null;
  }

  /** The server hears of a context with its first message. Ours is stored before that, so that we can search it. */
  async newSession(_cwd: string, key: string | null): Promise<string> {
    // Some servers take nothing but a UUID.
    return key?.replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5") ?? this.clock.uniqueId();
  }

  async reopenSession(): Promise<null> {
    return null;
  }

  async restore(_id: string, remembered: Settings): Promise<Settings> {
    return remembered;
  }

  async closeSession(): Promise<void> {}

  async linksAfter(latest: Session["task"]): Promise<TaskLinks> {
    const { remote } = this;
    const { signal } = this.ender;
    try {
      // No link drops when a server is replaced, so only asking shows that its ledger has changed.
      if (remote.declaresLedger) this.ledger = await ledgerOf(remote, signal);
      const task = latest?.waits ? await remote.task(latest.id, signal) : null;
      if (task !== null && isWaiting(task))
        return { answers: { id: task.id, question: stampOf(task) }, refers: [], id: null };
      return { answers: null, refers: latest ? [latest.id] : [], id: null };
    } catch (error) {
      throw this.fault(error, "a read before the message");
    }
  }

  startTurn({ ref, content, rejoins }: Outgoing, listener: TurnListener): OpenedTurn | null {
    if (!this.open || !ref?.task) return null;
    const { remote, clock, warn } = this;
    const turn = new TaskTurn({ ...ref, task: ref.task }, listener, { remote, clock, warn });
    turn.start(rejoins ? null : content);
    return turn;
  }

  async status(ref: TurnRef): Promise<TurnStatus> {
    if (ref.task === undefined) return "foreign";
    try {
      return STATUSES[(await lookFor(ref, this.remote, this.ender.signal)).type];
    } catch (error) {
      throw this.fault(error, "the search for the message");
    }
  }

  async stop(): Promise<ProcessState> {
    this.ender.abort();
    return "unknown";
  }

  private fault(error: unknown, call: string): AgentFault {
    return new AgentFault(failureOf(error, call, this.endpoint));
  }
}
