// The page's names for states, causes and orders, and how it writes numbers and times.
import type { Cost } from "../../core/spending.js";
import type { State } from "../../core/states.js";
import type { Cause } from "../../core/verdicts.js";
import type { Order, Tone } from "../wire.js";

export const STATE_LABELS: Readonly<Record<State, readonly [string, Tone]>> = {
  queued: ["Queued", "plain"],
  sending: ["Sending", "busy"],
  accepted: ["Running", "busy"],
  "in-doubt": ["In doubt", "warn"],
  interrupted: ["Interrupted", "warn"],
  completed: ["Completed", "good"],
  cancelled: ["Cancelled", "plain"],
  rejected: ["Rejected", "bad"],
};

export const CAUSE_LABELS: Readonly<Record<Cause, string>> = {
  "agent-exited": "The agent crashed",
  "link-closed": "The link was lost",
  "client-crashed": "The run was killed",
  "agent-error": "The agent gave an error",
  timeout: "Time ran out",
  "stopped-early": "The turn stopped early",
  "permission-denied": "A permission was denied",
  "action-unconfirmed": "An action is unconfirmed",
  "session-lost": "The session was lost",
  "start-failed": "The agent would not start",
  "auth-required": "The agent needs a login",
  "too-large": "A message was too large",
};

export function causeLabel(cause: string): string {
  return CAUSE_LABELS[cause as Cause] ?? cause;
}

interface OrderWords {
  readonly button: string;
  /** `what` is a key, or a count of prompts. */
  readonly act: (what: string) => string;
  readonly effect: string;
  readonly isRisky?: boolean;
}

export const ORDER_WORDS: Readonly<Record<Order, OrderWords>> = {
  continue: {
    button: "Continue from here",
    act: (what) => `Continue ${what}`,
    effect: "A follow-up tells the agent what it has done, and asks it to finish the rest.",
  },
  done: {
    button: "Mark as done",
    act: (what) => `Mark ${what} as done`,
    effect: "Nothing is sent. Choose this if you have checked that the work is done.",
  },
  resend: {
    button: "Send again",
    act: (what) => `Send ${what} again`,
    effect: "The agent is asked again from the start. Whatever it has done already, it may do a second time.",
    isRisky: true,
  },
  drop: {
    button: "Give up",
    act: (what) => `Give up on ${what}`,
    effect: "Nothing more is sent, and nothing is rolled back. This cannot be undone.",
    isRisky: true,
  },
  cancel: {
    button: "Cancel prompt",
    act: (what) => `Cancel ${what}`,
    effect: "Nothing more is sent, and a running turn is asked to stop. Nothing is rolled back.",
    isRisky: true,
  },
};

export function number(value: number): string {
  return value.toLocaleString();
}

/** An agent may count in a unit of its own, which has no symbol. */
export function money({ amount, currency }: Cost): string {
  const digits = { maximumFractionDigits: amount < 1 ? 4 : 2 };
  return /^[A-Z]{3}$/.test(currency)
    ? amount.toLocaleString([], { style: "currency", currency, ...digits })
    : `${amount.toLocaleString([], digits)} ${currency}`;
}

export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function clock(at: number, seconds: boolean = true): string {
  return new Date(at).toLocaleTimeString([], { timeStyle: seconds ? "medium" : "short", hourCycle: "h23" });
}

export function dayAndTime(at: number): string {
  return `${new Date(at).toLocaleDateString([], { month: "short", day: "numeric" })}, ${clock(at, false)}`;
}

export function span(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}
