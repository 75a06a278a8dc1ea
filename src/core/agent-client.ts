// The port between delivery, which is written once, and the protocol that an agent speaks.
import type { ActionAnswer, ActionResult, KeptResults, KeptWait, WitnessReport } from "./actions.js";
import type { TextEdit } from "./answer-text.js";
import type { Call, Stage, Vetting } from "./approvals.js";
import type { TurnStatus } from "./attempts.js";
import type { BackgroundCommands } from "./link.js";
import type { Action, Block, Session, Settings, TaskLinks, TurnRef, Witness } from "./model.js";
import type { ProcessState, StopOptions } from "./process-state.js";
import type { Chunk } from "./replay.js";
import type { Cost, Usage } from "./spending.js";
import type { CallDetails } from "./transcript.js";
import type { Classification, Failure } from "./verdicts.js";

/** A step before the prompt failed. No prompt was written, so it is never a prompt's fault. */
export class AgentFault extends Error {
  constructor(
    readonly failure: Failure,
    /** Trying again cannot help, as with a mode that the agent does not have. */
    readonly permanent: boolean = false,
  ) {
    super(failure.detail);
  }
}

export type Answer =
  | {
      readonly type: "answered";
      readonly stopReason: string;
      /** Set by a ledger that has waited for the turn's work: the commands that it then had to stop. */
      readonly stopped?: readonly string[];
    }
  | {
      readonly type: "failed";
      readonly claim: Classification;
      readonly failure: Failure;
      /** Set by a ledger whose agent died: whether what the turn started may still be at work. */
      readonly mayGoOn?: boolean | undefined;
      /** The agent ended the turn normally, and the failure is our reading of it. */
      readonly isHidden?: true;
    };

/** Something that the agent asks to do. `unattributed`: it may be the work of another open turn. */
export type Request = Omit<Action, "status"> & {
  readonly unattributed?: true;
  /** The id of the person's answer that a ruling on it uses up. */
  readonly approval?: string | undefined;
};

/** Applies the user's `ask` and `deny`, which can mean waiting for a person. */
export interface Vetter {
  vet(request: Request, call: Call, stage: Stage, withdrawn?: AbortSignal): Promise<Vetting>;
}

/** What an `AgentClient` tells delivery about a turn. */
export type TurnEvent =
  /** Any message about the session. `active`: one that only work on this prompt can cause. `edit`: the text in it. */
  | { readonly type: "heard"; readonly active: boolean; readonly edit?: TextEdit | undefined }
  /** A ledger has said that it took the prompt. */
  | { readonly type: "noticed" }
  /** The agent has said that the prompt is in the conversation. */
  | { readonly type: "acknowledged" }
  /** The same from an agent with tasks, which also says where it put the prompt. */
  | { readonly type: "placed"; readonly sessionId: string; readonly taskId: string | null }
  /** A tentative turn has found that no byte of it left, and that none ever will. */
  | { readonly type: "unsent"; readonly failure: Failure }
  | { readonly type: "text"; readonly edit: TextEdit }
  /** Work that is neither text nor a tool call, such as an image, a plan or a slash command. */
  | { readonly type: "worked" }
  | { readonly type: "tool-call"; readonly action: Action }
  /** For the transcript alone. It comes ahead of the other news of its call. */
  | (CallDetails & {
      readonly type: "details";
      readonly id: string;
      /** These two go on from what is known. */
      readonly moreOutput?: string | undefined;
      readonly addsDiffs?: boolean;
    })
  /** The session's running total. */
  | { readonly type: "cost"; readonly total: Cost }
  | { readonly type: "usage"; readonly usage: Usage }
  | { readonly type: "action-result"; readonly result: ActionResult }
  /** All that the agent itself lists as still at work for this turn. */
  | { readonly type: "background"; readonly work: readonly string[] }
  | { readonly type: "settings"; readonly changes: Settings; readonly isMode: boolean }
  /** We have refused a request whose method we do not know. */
  | { readonly type: "unknown-request"; readonly method: string }
  /** An unattributed request has turned out to be another turn's. */
  | { readonly type: "disowned"; readonly id: string }
  | { readonly type: "answered"; readonly answer: Answer }
  /** The answer is out of reach on this connection, though the link may be up. */
  | { readonly type: "cut"; readonly failure: Failure };

/** Rules on the agent's requests. Each call resolves once its ruling is durable, and only then may the agent hear. */
export interface RequestGate {
  readonly key: string;
  /** Aborts once the turn is ending. From then on nothing is granted. */
  readonly closing: AbortSignal;
  /** It is a follow-up, so the guard compares its requests with those of earlier attempts. */
  readonly isGuarded: boolean;
  /** Null if there is no rule and no stored answer. */
  readonly approvals: Vetter | null;
  /** Takes in a request before anyone rules on it. True if the guard has denied it, as a repeat. */
  bars(request: Request): Promise<boolean>;
  /** The agent may be told only if this gives true. */
  grant(request: Request, always?: boolean): Promise<boolean>;
  /** `unwanted` says why, if the denial is not the user's choice and so leaves the work undone. */
  deny(request: Request, unwanted: string | null): Promise<void>;
  withdraw(request: Request): Promise<void>;
  /** The agent's silence does not count while we owe it an answer. */
  owing<T>(answer: Promise<T>): Promise<T>;
}

export interface TurnListener extends RequestGate {
  /** A normal end would no longer mean that the work was done. */
  readonly isSpoiled: boolean;
  report(event: TurnEvent): void;
  /** The agent is silent because it waits to ask its model again, at this time in epoch ms. */
  waitsForModel?(at: number): void;
  /** Counts an update of the turn. False for one that the caller got before a rejoin. */
  isNews(): boolean;
  /** Rules on a side effect at the action boundary. */
  act(request: Request, call: Call): Promise<ActionAnswer>;
  /** Resolves once the report is durable. */
  witnessed(report: Omit<WitnessReport, "sessionId">): Promise<void>;
}

/** Makes a listener for requests that come after their turn has completed, or gives null. `done` ends the reports. */
export type LateListener = (done: () => void) => TurnListener | null;

/** An attempt, as it goes on the wire. */
export interface Outgoing {
  readonly sessionId: string;
  readonly content: readonly Block[];
  readonly key: string;
  readonly attempt: number;
  /** For a follow-up, the key of the attempt that it continues. */
  readonly follows: string | null;
  /** Null if there is nobody to ask about the attempt. */
  readonly ref?: TurnRef | null;
  /** It has gone before. Only a ledger may be sent it again; otherwise the client joins it by reading. */
  readonly rejoins?: boolean;
  /** For a ledger, which sees processes that we cannot: how long to wait for work after the turn's end. */
  readonly backgroundMs?: number | null;
  /** The attempt's span, for an agent that traces its own work. */
  readonly traceparent?: string | undefined;
}

/** `complete`: it is known where the replay ended, so that what it lacks, the history lacks. */
export interface Replay {
  readonly chunks: Chunk[];
  readonly complete: boolean;
}

export interface OpenedTurn {
  /** Its link is still being made, so it may yet end as `unsent`. */
  readonly tentative?: boolean;
  cancel(): void;
  /** Ends the reports to the listener. A request that the session makes after that goes to `late`. */
  detach(late?: LateListener): void;
}

export interface ClientListener {
  /** Records the agent's processes. A client awaits the first call before it starts any. */
  recordProcesses(processTag: string, processRecord: unknown): Promise<void>;
  down(failure: Failure): void;
  /** The server will finish this connection's turns, and wants new work on a new connection. */
  retiring?(): void;
  /** Aborts when the connection is no longer wanted. */
  readonly ending: AbortSignal;
}

/** One start of an agent. Its calls throw `AgentFault`, and each has a deadline. */
export interface AgentClient {
  /** Null where its processes are out of our sight. */
  readonly processTag: string | null;
  readonly open: boolean;
  readonly inputClosed: boolean;
  /** These four are known once `greet` is done. */
  readonly protocol: number;
  readonly ledger: string | null;
  readonly canReopen: boolean;
  readonly canClose: boolean;
  /** How far each of its turns is witnessed when it begins. Undefined if it does not report its actions. */
  readonly witness?: Witness | undefined;
  /** Undefined where its processes are out of our sight. */
  readonly commands?: BackgroundCommands | undefined;
  stderrTail(): string[];
  /** The handshake and the login. */
  greet(): Promise<void>;
  /** Why the agent cannot take this prompt, if it cannot. */
  objection(content: readonly Block[], cwd: string): string | null;
  /** With a ledger, the same key gives the same session. */
  newSession(cwd: string, key: string | null, conversation: string | null): Promise<string>;
  /** Gives the history, or null if it was reopened without a replay. */
  reopenSession(id: string, cwd: string, need: ReplayNeed): Promise<Replay | null>;
  /** Applies the remembered settings, then the user's own, and gives those now in force. */
  restore(id: string, remembered: Settings): Promise<Settings>;
  /** Best effort: it never throws. */
  closeSession(id: string): Promise<void>;
  /** Forgets the session, and leaves it open in the agent for another client. */
  leaveSession?(id: string): void;
  /**
   * Only for an agent that keeps its turns as tasks, apart from any link: how the next prompt is to hang together
   * with the session's latest task. Such an agent can be searched for an attempt, with or without a ledger.
   */
  linksAfter?(latest: Session["task"]): Promise<TaskLinks>;
  /** Null if no byte was written. */
  startTurn(outgoing: Outgoing, listener: TurnListener): OpenedTurn | null;
  /** Asks the ledger, or searches the tasks. `foreign` if the ledger that the attempt went to is not there. */
  status(ref: TurnRef): Promise<TurnStatus>;
  stop(options: StopOptions): Promise<ProcessState>;
}

export interface ReplayNeed {
  /** There is something to reconcile. */
  readonly wanted: boolean;
  /** The session has turns that were answered, so an empty replay is worth a longer wait. */
  readonly expected: boolean;
  /** The answers of its last finished turns, oldest first, by which a late replay is known. */
  readonly answers?: readonly string[];
}

export interface Target {
  /** What the outbox is tied to. */
  readonly name: string;
  /** Its own address, for an agent that we connect to. */
  readonly host?: string;
  /** For a set of addresses, a target for each. A run connects to these. */
  readonly hosts?: readonly Target[];
  /** Only for a command: whether the target of that name is this agent, with other arguments. */
  readonly isSameAgent?: ((name: string) => boolean) | undefined;
  /** Whether a restart also logs in again. */
  readonly logsIn: boolean;
  connect(listener: ClientListener): Promise<AgentClient>;
  stopOrphan(processRecord: unknown, options: StopOptions): Promise<ProcessState>;
  /** Waits for the commands that outlived a stopped agent in this session, and gives their results. */
  keptResults?(processTag: string, sessionId: string, wait: KeptWait): Promise<KeptResults>;
  /** Those results are stored. */
  forget?(processTag: string, sessionId: string): Promise<unknown>;
}
