// Applies the user's `ask` and `deny` to the requests of one turn, and waits for the person where a rule says to.
// core/approvals.ts has what is stored.
import { within } from "../base/clock.js";
import { fingerprint } from "../base/fingerprint.js";
import type { Request, TurnEvent, Vetter } from "../core/agent-client.js";
import {
  type Approval,
  type Call,
  lapse,
  type Match,
  type Reply,
  type Stage,
  TIME_IS_UP,
  unanswered,
  type Vetting,
  waits,
} from "../core/approvals.js";
import { begin } from "../core/change.js";
import { fieldsOf } from "../core/fields.js";
import { guardAction } from "../core/guard.js";
import { hasResult } from "../core/journal.js";
import { MAX_SHOWN_INPUT } from "../core/limits.js";
import type { Prompt } from "../core/model.js";
import type { Failure } from "../core/verdicts.js";
import type { TurnDriver, TurnPrompt } from "./turn-driver.js";

const ID_LENGTH = 8;
/** A timer does not follow the clock when that jumps, as after a sleep, so a long wait is taken in parts. */
const LONGEST_WAIT_MS = 60_000;
const BY_RULE = "Not run: the user's rules forbid this call. Do not try it in another way.";
const BY_PERSON = "Not run: the user denied this call. Do not try it in another way.";
const GAVE_WAY: Failure = {
  cause: "timeout",
  detail: "the agent had to be restarted while a call waited for approval",
};

/** What was decided about a call that is still open, so that its other requests are not put to the person again. */
interface Decided {
  readonly callId: string;
  readonly parts: readonly string[];
  /** `free`: no person is needed, as for a repeat that the guard has refused. */
  readonly verdict: Reply["verdict"] | "free";
  /** Those that have had the verdict. The first is the one at which it was given. */
  readonly stages: Stage[];
}

interface Wait {
  readonly callId: string;
  readonly answered: (reply: Reply) => void;
  readonly gaveUp: AbortController;
}

export class ApprovalGate implements Vetter {
  /** By the approval's id. */
  private readonly waiting = new Map<string, Wait>();
  /** The approvals that a request of this turn has taken up. No other request may get their answers. */
  private readonly taken = new Set<string>();
  private decided: Decided[] = [];
  /** How many calls have set the turn aside, and have no answer yet. */
  private unansweredCalls = 0;
  /** Aborts when the agent begins to drain. */
  private readonly drain = new AbortController();

  constructor(
    private readonly claimed: TurnPrompt,
    private readonly turn: TurnDriver,
  ) {}

  async vet(asked: Request, call: Call, stage: Stage, withdrawn?: AbortSignal): Promise<Vetting> {
    const { patterns } = this.claimed.context.policy;
    const request: Request = stage === "boundary" ? { ...asked, boundary: "asked" } : asked;
    // The shell's parser is loaded only by those who have rules.
    const match = patterns && (await import("../base/call-patterns.js")).matchCall(patterns, call);
    // A shared request may be the work of another turn, which is still open.
    if (this.turn.closing.aborted && !request.unattributed) return { type: "withdrawn", request };
    if (stage === "boundary" && this.isSettledAtBoundary(request, match)) return { type: "free", request };
    if (match?.rule === "deny") return { type: "denied", request, message: BY_RULE, unwanted: null };

    if (request.unattributed || this.turn.isLate) {
      const unwanted = `"${request.title}" needs approval, and no open turn is known to have made it`;
      return match ? { type: "denied", request, message: BY_RULE, unwanted } : { type: "free", request };
    }
    const earlier = this.earlierVerdict(request, match, stage);
    if (earlier !== null) return vettingOf(earlier, request);

    // A stored question counts even if this run has other rules, or a denial would be forgotten at a redeploy.
    const digest = this.digestOf(request, stage);
    const approval =
      this.claimed.prompt.approvals?.find((each) => each.digest === digest && !this.taken.has(each.id)) ??
      (match && this.newApproval(request, call, digest, match));
    if (approval === null) return { type: "free", request };
    const reply = await this.turn.owing(this.waitFor(approval, request, withdrawn));
    if (reply === null) return { type: "withdrawn", request };
    this.decided.push({
      callId: request.id,
      parts: match?.parts ?? [],
      verdict: reply.verdict,
      stages: [stage],
    });
    return vettingOf(reply.verdict, { ...request, approval: approval.id });
  }

  /** A user has given an order, and this is the prompt as the store now has it. */
  takeAnswers({ approvals }: Prompt): void {
    for (const { id, answer } of approvals ?? []) if (answer !== null) this.waiting.get(id)?.answered(answer);
  }

  hear(event: TurnEvent): void {
    if (event.type === "action-result") this.ended(event.result.toolCallId);
    else if (event.type === "tool-call" && hasResult(event.action.status)) this.ended(event.action.id);
  }

  /**
   * The agent is to be restarted once its turns have ended, and other prompts wait for that. A witnessed turn that
   * only waits loses nothing by ending now, since its follow-up gets the answer.
   */
  giveWay(): void {
    const { witness, started } = this.turn.state;
    this.drain.abort();
    if (this.waiting.size > 0 && witness?.state === "live" && started.length === 0)
      this.turn.take({ type: "give-up", failure: GAVE_WAY });
  }

  private ended(callId: string): void {
    this.decided = this.decided.filter((each) => each.callId !== callId);
    for (const wait of this.waiting.values()) if (wait.callId === callId) wait.gaveUp.abort();
  }

  /** Nobody is asked about a repeat that the guard refuses, or about a call that we let run and a ledger asks again. */
  private isSettledAtBoundary({ id, likeness }: Request, match: Match | null): boolean {
    const { guarded, repeats, started, rules } = this.turn.state;
    if (guardAction(guarded, repeats, likeness).type !== "free") {
      this.decided.push({ callId: id, parts: match?.parts ?? [], verdict: "free", stages: ["boundary"] });
      return true;
    }
    return (
      rules.rejoins && started.some((call) => call.id === id && call.likeness?.exact === likeness?.exact)
    );
  }

  /** One call may come as an action request, a permission request and a terminal's start, and is one question. */
  private earlierVerdict({ id }: Request, match: Match | null, stage: Stage): Decided["verdict"] | null {
    const { started, witness } = this.turn.state;
    const parts = match?.parts ?? [];
    const isRunning = (callId: string): boolean => started.some((call) => call.id === callId);
    const found = this.decided.find(({ callId, stages, verdict, ...earlier }) => {
      if (!parts.every((part) => earlier.parts.includes(part))) return false;
      // The boundary has let it run once. Some agents then ask permission twice, or under an id of their own.
      if (stage === "permission" && stages[0] === "boundary" && verdict === "approve" && isRunning(callId))
        return callId === id || (parts.length > 0 && witness?.state === "live");
      if (stages.includes(stage) || stages[0] === "service") return false;
      return stage === "service" ? parts.length > 0 && verdict !== "free" : callId === id;
    });
    found?.stages.push(stage);
    if (found !== undefined) return found.verdict;
    // It does not show its command here, but the boundary has seen the whole of it and found no rule.
    return stage === "permission" && parts.length === 0 && isRunning(id) ? "free" : null;
  }

  /** A request that shows too little to be told from others is known only by its id, within its own attempt. */
  private digestOf({ id, likeness, signature }: Request, stage: Stage): string {
    return fingerprint([stage, likeness?.exact ?? [this.claimed.attempt.key, id, signature]]);
  }

  private newApproval({ kind, title }: Request, call: Call, digest: string, { why }: Match): Approval {
    const { context, conversation } = this.claimed;
    const { cwd = conversation.session?.cwd } = fieldsOf(call.input);
    const askedAt = context.clock.now();
    return {
      id: fingerprint(context.clock.uniqueId()).slice(0, ID_LENGTH),
      digest,
      kind,
      title,
      input: shownInput(call),
      cwd: typeof cwd === "string" ? cwd : null,
      why,
      askedAt,
      deadline: askedAt + context.policy.askMs,
      answer: null,
    };
  }

  /** Gives null if the call must not run and got no answer. */
  private async waitFor(
    approval: Approval,
    request: Request,
    withdrawn?: AbortSignal,
  ): Promise<Reply | null> {
    const { turn, claimed } = this;
    const { pacing } = claimed.context;
    const { id } = claimed.conversation;
    const gaveUp = new AbortController();
    // We listen before the question is stored, so that no answer can come too soon.
    const answered = new Promise<Reply>((resolve) => {
      this.waiting.set(approval.id, { callId: request.id, answered: resolve, gaveUp });
    });
    this.taken.add(approval.id);
    await turn.take({ type: "wait", request, approval });
    let reply = this.storedAnswer(approval);
    const ending = AbortSignal.any([turn.closing, gaveUp.signal, ...(withdrawn ? [withdrawn] : [])]);
    if (reply === null) {
      this.unansweredCalls++;
      pacing?.standAside(id);
      if (this.drain.signal.aborted) this.giveWay();
      reply = await this.untilDeadline(approval, answered, ending);
      this.unansweredCalls--;
      // Every slot may be taken by prompts that wait for the drain, and so for this turn.
      const waitEnds = reply === null ? AbortSignal.abort() : AbortSignal.any([ending, this.drain.signal]);
      await pacing?.comeBack(id, waitEnds);
    }
    this.waiting.delete(approval.id);
    if (this.unansweredCalls > 0 && !turn.closing.aborted) pacing?.standAside(id);
    // A turn that is ending leaves the question and its answer to its rejoin or its follow-up.
    if (!turn.closing.aborted && ending.aborted) await this.abandon(approval);
    else if (!turn.closing.aborted && reply === null)
      turn.take({ type: "give-up", failure: unanswered(approval) });
    turn.take({ type: "waited" });
    return ending.aborted ? null : reply;
  }

  private async untilDeadline(
    approval: Approval,
    answered: Promise<Reply>,
    ending: AbortSignal,
  ): Promise<Reply | null> {
    const { clock } = this.claimed.context;
    while (!ending.aborted && clock.now() < approval.deadline) {
      const reply = await within(
        clock,
        Math.min(approval.deadline - clock.now(), LONGEST_WAIT_MS),
        answered,
        ending,
      );
      if (reply !== undefined) return reply;
    }
    if (ending.aborted) return null;
    // The store decides between the deadline and an answer that we have not heard of yet.
    await this.turn.commit((current) => {
      const isLate = current.prompt.approvals?.some((each) => each.id === approval.id && waits(each));
      return isLate ? lapse(begin(current), waits, TIME_IS_UP) : begin(current);
    });
    return this.storedAnswer(approval);
  }

  private storedAnswer({ id }: Approval): Reply | null {
    return this.claimed.prompt.approvals?.find((each) => each.id === id)?.answer ?? null;
  }

  /** The agent has gone on without the call, so the end of its turn would not mean that the work was done. */
  private async abandon({ id, title }: Approval): Promise<void> {
    const why = "the agent stopped waiting";
    const failure: Failure = { cause: "permission-denied", detail: `${why} for the approval of "${title}"` };
    this.turn.take({ type: "give-up", failure });
    await this.turn.commit((current) => lapse(begin(current), (each) => each.id === id, why));
  }
}

function vettingOf(verdict: Decided["verdict"], request: Request): Vetting {
  if (verdict === "deny") return { type: "denied", request, message: BY_PERSON, unwanted: null };
  return { type: verdict === "approve" ? "approved" : "free", request };
}

function shownInput({ kind, title, input }: Call): string {
  const { command, cwd: _, description: __, ...rest } = fieldsOf(input);
  const isOnlyCommand = kind === "execute" && typeof command === "string" && Object.keys(rest).length === 0;
  const whole = isOnlyCommand ? command : input == null ? title : JSON.stringify(input);
  const cut = whole.length - MAX_SHOWN_INPUT;
  return cut > 0
    ? `${whole.slice(0, MAX_SHOWN_INPUT)}… (and ${cut} more characters, which are not shown)`
    : whole;
}
