import { AcpRetryError } from "./errors.js";

export const STATES = {
  queued: { phase: "waiting", meaning: "Stored, and free to be sent when its turn comes." },
  sending: { phase: "in-flight", meaning: "An attempt is on record. Its bytes may or may not have left." },
  accepted: { phase: "in-flight", meaning: "The agent is known to have the prompt, and the turn is open." },
  "in-doubt": { phase: "held", meaning: "The turn failed, and nothing shows whether the agent took it." },
  interrupted: { phase: "held", meaning: "The agent took the prompt, and the turn did not end normally." },
  completed: {
    phase: "final",
    meaning: "The agent ended that very turn normally, or the user or `verify` said so.",
  },
  cancelled: { phase: "final", meaning: "The user withdrew it. Nothing was rolled back." },
  rejected: { phase: "final", meaning: "Proven safe, but refused for good or out of attempts." },
} as const;

export type State = keyof typeof STATES;
export type Phase = (typeof STATES)[State]["phase"];

export const MOVES = {
  send: "an attempt is about to be written",
  incorporate: "evidence shows that the agent took it",
  "prove-safe": "evidence shows that the attempt had no effect",
  reject: "it is safe, but refused for good or out of attempts",
  doubt: "the turn failed with no evidence",
  finish: "the turn ended with `end_turn`",
  interrupt: "the turn ended in any other way, or its follow-up cannot be sent",
  cancel: "the user cancelled, and no attempt can still act",
  rejoin: "its ledger has the turn, so the same key joins or replays it",
  continue: "`resolve --continue`, or the policy `auto` or `continue` allows a follow-up",
  resend: "`resolve --resend`",
  done: "`resolve --done`, or `verify` said `done`",
  drop: "`resolve --drop`",
  "find-done": "`verify` said `done` before the first send",
  reopen: "`resolve --continue` or `--resend`, after the user's policy denied every request of the turn",
} as const;

export type Move = keyof typeof MOVES;

/** The state table. Only `prove-safe`, a follow-up and the user's own `resolve` lead back to `queued`. */
export const TRANSITIONS: Readonly<Record<State, Partial<Record<Move, State>>>> = {
  queued: {
    send: "sending",
    reject: "rejected",
    interrupt: "interrupted",
    cancel: "cancelled",
    "find-done": "completed",
  },
  sending: {
    incorporate: "accepted",
    "prove-safe": "queued",
    reject: "rejected",
    interrupt: "interrupted",
    cancel: "cancelled",
    doubt: "in-doubt",
  },
  accepted: { finish: "completed", interrupt: "interrupted", cancel: "cancelled" },
  "in-doubt": {
    incorporate: "interrupted",
    "prove-safe": "queued",
    reject: "rejected",
    interrupt: "interrupted",
    cancel: "cancelled",
    rejoin: "sending",
    continue: "queued",
    resend: "queued",
    done: "completed",
    drop: "cancelled",
  },
  interrupted: {
    rejoin: "accepted",
    continue: "queued",
    resend: "queued",
    done: "completed",
    drop: "cancelled",
  },
  completed: { reopen: "queued" },
  cancelled: {},
  rejected: { resend: "queued", cancel: "cancelled" },
};

export const STATE_NAMES = Object.keys(STATES) as State[];

export function phaseOf(state: State): Phase {
  return STATES[state].phase;
}

export function statesIn(...phases: Phase[]): State[] {
  return STATE_NAMES.filter((state) => phases.includes(phaseOf(state)));
}

export function canMove(state: State, move: Move): boolean {
  return TRANSITIONS[state][move] !== undefined;
}

export function stateAfter(state: State, move: Move): State {
  const next = TRANSITIONS[state][move];
  if (next === undefined) throw new AcpRetryError("wrong-state", `a ${state} prompt cannot take "${move}"`);
  return next;
}
