// The actions of one running agent, from the request to the result. Watchers say what they see of the agent, and
// this decides what the client is told. Where it cannot know how an action ended, it tells the client nothing.

import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Report, ToolUse } from "../agents/profile.js";
import { attempt } from "../base/attempt.js";
import { ACTION, ACTION_RESULT, type ActionAnswer, WITNESS, type WitnessReport } from "../core/actions.js";
import { fieldsOf } from "../core/fields.js";
import { tagVariable } from "../process/process-tree.js";
import {
  type CallRecord,
  filesBefore,
  type Keeper,
  keeperState,
  type Outcome,
  outcomeOnDisk,
  processesOf,
  removeCall,
  reportedOutcome,
  saveCall,
  setVouched,
  shellHasExited,
  startsJob,
} from "./call-record.js";
import { stopKeeper } from "./kept-results.js";
import { hasReader } from "./spool.js";

const POLL_MS = 50;
/** A dying agent ends its commands and calls them failed. If it is still there after this time, it meant it. */
const DYING_MS = 500;
/** By then the client has committed a result, so a later run would not need it. */
const COMMITTED_MS = 60_000;
const TITLE_LENGTH = 500;
/** An error with one of these words does not say that the call was over. */
const CUT_SHORT = /time[ds]? ?out|abort|cancel|interrupt|closed|disconnect|killed|terminated/i;
const NOT_RECORDED = "Not run: acp-retry could not record this action first.";

/** The client, as the agent's side sees it. */
export interface Client {
  /** False once the agent has died or its input is closed. What it reports from then on may be its death throes. */
  readonly agentIsWell: boolean;
  /** Gives the result, or undefined after an error or once the link is ending. */
  request(method: string, params: object): Promise<unknown>;
  notify(method: string, params: object): void;
}

export interface Session {
  readonly id: string;
  cwd: string;
  /** The names of its MCP servers that run behind the relay. */
  relayed: Set<string>;
  turn: Turn;
}

export interface Turn {
  state: "open" | "ended" | "failed" | "cancelled";
  /** What the client has been told of `live`. */
  live: boolean | null;
  /** Whether the client has answered that report. */
  isOnRecord: Promise<boolean>;
  /** By the agent's id for the call. */
  readonly calls: Map<string, Call>;
}

export interface Call {
  readonly session: Session;
  readonly turn: Turn;
  readonly use: ToolUse;
  readonly record: CallRecord;
  /** It never rejects. */
  readonly answer: Promise<ActionAnswer>;
  /** The agent has said that the call is over. Its command may go on in the background. */
  reported: boolean;
  /** A failure that is believed once the agent has shown that it lives. */
  doubtful?: Outcome | undefined;
  frontGoneAt?: number;
}

export class Calls {
  readonly #spool: string;
  readonly #client: Client;
  /** Those whose keeper has not been seen to end. */
  readonly #kept = new Set<Call>();
  readonly #abandoned = new WeakSet<Call>();
  readonly #stopping = new Set<Promise<unknown>>();
  #made = 0;
  #poller: NodeJS.Timeout | undefined;

  constructor(spool: string, client: Client) {
    this.#spool = spool;
    this.#client = client;
  }

  /** `live: false` stands for the rest of the turn. Gives whether the client has the report on record. */
  trust({ id: sessionId, turn }: Session, live: boolean, reason?: string): Promise<boolean> {
    if (turn.live === live || turn.live === false) return turn.isOnRecord;
    turn.live = live;
    const report: WitnessReport = reason === undefined ? { sessionId, live } : { sessionId, live, reason };
    if (!live) setVouched(this.#spool, sessionId, false);
    turn.isOnRecord = this.#client.request(WITNESS, report).then((answer) => {
      if (answer !== undefined) setVouched(this.#spool, sessionId, false);
      return answer !== undefined;
    });
    return turn.isOnRecord;
  }

  /** Says whether a turn that is cut before its own proof may count as witnessed. */
  vouch({ id }: Session, isVouched: boolean): void {
    setVouched(this.#spool, id, isVouched);
  }

  /**
   * For an action that will have no record. Gives the reason why it may not go ahead, or null if it may. A client
   * that still took one of these turns for witnessed would send a follow-up, and nothing would stop a repeat.
   */
  async releaseUnrecorded(sessions: readonly Session[], reason: string): Promise<string | null> {
    const heard = await Promise.all(
      sessions.map(
        async (session) => (await this.trust(session, false, reason)) || session.turn.state !== "open",
      ),
    );
    return heard.includes(false) || !this.#client.agentIsWell ? NOT_RECORDED : null;
  }

  cover({ id: sessionId }: Session, covered: string): void {
    void this.#client.request(WITNESS, { sessionId, covered } satisfies WitnessReport);
  }

  /** Asks the client. The call stays gated until `release` or `keep`. */
  begin(session: Session, agentsId: string | null, use: ToolUse): Call {
    const { turn } = session;
    this.catchUp(turn);
    const name = String(++this.#made);
    const id = agentsId ?? `acp-retry-${randomBytes(6).toString("hex")}`;
    // Some models number their calls anew in each reply.
    const toolCallId = turn.calls.has(id) ? `${id}#${name}` : id;
    const ids = { sessionId: session.id, toolCallId };
    const record: CallRecord = {
      ...ids,
      name,
      askedAt: Date.now(),
      files: filesBefore(use.edits),
      startsJob: startsJob(use.command),
      gated: true,
    };
    const call = { session, turn, use, record, reported: false, answer: this.#ask(record, use) };
    const replaced = turn.calls.get(id);
    if (replaced !== undefined) turn.calls.set(`${id}#${replaced.record.name}`, replaced);
    turn.calls.set(id, call);
    return call;
  }

  async #ask(record: CallRecord, { kind, title, input, cwdIsImplied }: ToolUse): Promise<ActionAnswer> {
    // Saved first: if we die with the request committed, a later run must find that the call never started.
    if (!this.#save(record)) return { run: false, message: NOT_RECORDED };
    const { sessionId, toolCallId } = record;
    const request = {
      sessionId,
      toolCallId,
      kind,
      title: title.slice(0, TITLE_LENGTH),
      input,
      ...(cwdIsImplied && { cwdIsImplied }),
    };
    const { run, message } = fieldsOf(await this.#client.request(ACTION, request));
    if (run === true) return { run };
    return { run: false, message: typeof message === "string" ? message : NOT_RECORDED };
  }

  /** Gives the reason why the call may not go ahead, or null if it may. From then on it may have started. */
  async release(call: Call, change: Partial<CallRecord> = { gated: false }): Promise<string | null> {
    const answer = await call.answer;
    const goes = answer.run && this.#client.agentIsWell && this.#save({ ...call.record, ...change });
    if (goes) Object.assign(call.record, change);
    else call.reported = true;
    if (goes) return null;
    if (!answer.run) return answer.message;
    // Nothing can start it now, whatever an earlier answer allowed.
    this.#settle(call, { status: "not-run" });
    return NOT_RECORDED;
  }

  /** For a call that may start without waiting for us. */
  ungate({ record }: Call): void {
    record.gated = false;
    if (!this.#save(record)) attempt(() => removeCall(this.#spool, record));
  }

  /** Answers a keeper that is about to run the call: `keep NAME TAG`, or `refuse` and a message. */
  async keep(call: Call, type: Keeper["type"], lifeline: string): Promise<string> {
    const keeper = { type, lifeline, processTag: randomBytes(16).toString("hex") };
    // At once, so that an equal call that runs beside it is not taken for the same one.
    this.#kept.add(call);
    const refusal = await this.release(call, { gated: false, keeper });
    if (refusal !== null) {
      this.#kept.delete(call);
      return `refuse\n${refusal}`;
    }
    this.#poller ??= setInterval(() => this.#poll(), POLL_MS).unref();
    return `keep ${call.record.name} ${tagVariable(keeper)}\n`;
  }

  /** The calls that a keeper may be about to run. */
  unstarted({ turn }: Session): Call[] {
    return [...turn.calls.values()].filter(
      (call) => !call.reported && !this.#kept.has(call) && call.record.keeper === undefined,
    );
  }

  /** Takes the agent's word that a call is over. A keeper knows better, so then it is only a hint to look. */
  report(call: Call, report: Report): void {
    call.reported = true;
    const { record, turn } = call;
    this.#poll();
    const outcome = reportedOutcome(record, report);
    // A gated call was refused, by us or by the client.
    if (outcome === undefined || record.keeper !== undefined || record.gated) return;
    if (report.failed && (!this.#client.agentIsWell || turn.state === "cancelled")) return;
    const isProven =
      !report.failed || report.exitCode !== undefined || outcomeOnDisk(record)?.status === "not-run";
    if (isProven) this.#settle(call, outcome);
    else if (!CUT_SHORT.test(report.output)) {
      call.doubtful ??= outcome;
      setTimeout(() => this.catchUp(turn), DYING_MS).unref();
    }
  }

  /** For a call that is known not to have started, and that now never will. */
  withdraw(call: Call): void {
    call.reported = true;
    void call.answer.then(({ run }) => run && this.#settle(call, { status: "not-run" }));
  }

  /** Reports what has ended, so that the client hears it before the agent's next step. */
  catchUp(turn: Turn): void {
    this.#poll();
    if (!this.#client.agentIsWell || turn.state === "failed" || turn.state === "cancelled") return;
    for (const call of turn.calls.values()) if (call.doubtful) this.#settle(call, call.doubtful);
  }

  /** Stops the commands that the agent was waiting for. One that it has left in the background goes on. */
  cancel(turn: Turn): void {
    turn.state = "cancelled";
    for (const call of this.#kept) if (call.turn === turn && !call.reported) this.#abandon(call);
  }

  /** Drops what only this turn's recovery could need. */
  retire(turn: Turn): void {
    for (const call of turn.calls.values()) {
      call.record.abandoned = true;
      if (this.#kept.has(call)) this.#save(call.record);
      else attempt(() => removeCall(this.#spool, call.record));
    }
  }

  /** The command that each running shell keeper has, by the keeper's pid. */
  commandsByPid(): Map<number | undefined, string> {
    const shells = [...this.#kept].filter(({ record }) => record.keeper?.type === "shell");
    const pidOf = ({ record }: Call): number | undefined =>
      attempt(() => processesOf(this.#spool, record))?.processes[0]?.pid;
    return new Map(shells.map((call) => [pidOf(call), call.use.title]));
  }

  /** Resolves once the commands that were being stopped are gone. */
  async close(): Promise<void> {
    this.#poll();
    clearInterval(this.#poller);
    await Promise.all(this.#stopping);
  }

  #poll(): void {
    for (const call of this.#kept) {
      if (call.record.keeper === undefined) continue;
      const state = attempt(() => keeperState(this.#spool, call.record));
      if (state === "running") {
        if (!this.#abandoned.has(call)) this.#watchFront(call, call.record.keeper);
        // A stop finds nothing if it comes just before the keeper starts.
        else if (this.#stopping.size === 0) this.#stop(call.record);
      } else {
        this.#kept.delete(call);
        if (call.turn !== call.session.turn) attempt(() => removeCall(this.#spool, call.record));
        else if (state !== undefined) this.#settle(call, state);
      }
    }
    if (this.#kept.size > 0) return;
    clearInterval(this.#poller);
    this.#poller = undefined;
  }

  /** An agent stops a command, at a timeout for one, by killing what it takes for its shell. */
  #watchFront(call: Call, { type, lifeline }: Keeper): void {
    if (type !== "shell" || hasReader(join(this.#spool, "questions", `${lifeline}.wake`))) return;
    call.frontGoneAt ??= performance.now();
    const isMeant = this.#client.agentIsWell && call.turn.state !== "failed";
    const isDue = performance.now() - call.frontGoneAt > DYING_MS;
    if (!isDue || !isMeant || shellHasExited(this.#spool, call.record)) return;
    this.#abandon(call);
  }

  #abandon(call: Call): void {
    this.#abandoned.add(call);
    call.record.abandoned = true;
    this.#save(call.record);
    this.#stop(call.record);
  }

  /** An MCP server is the agent's to tell, and serves its other calls too, so it is not stopped. */
  #stop(record: CallRecord): void {
    if (record.keeper?.type !== "shell") return;
    const stopping = stopKeeper(this.#spool, record).finally(() => this.#stopping.delete(stopping));
    this.#stopping.add(stopping);
  }

  #settle(call: Call, outcome: Outcome): void {
    const { record } = call;
    call.doubtful = undefined;
    if (record.outcome !== undefined || call.turn !== call.session.turn) return;
    record.outcome = outcome;
    record.told = this.#client.agentIsWell;
    this.#save(record);
    const { sessionId, toolCallId } = record;
    this.#client.notify(ACTION_RESULT, { sessionId, toolCallId, ...outcome });
    const remove = (): unknown => this.#client.agentIsWell && attempt(() => removeCall(this.#spool, record));
    setTimeout(remove, COMMITTED_MS).unref();
  }

  #save(record: CallRecord): boolean {
    return saveCall(this.#spool, record);
  }
}
