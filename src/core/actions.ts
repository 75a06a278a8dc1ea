// The boundary at which an agent reports each side effect: what it asks before one, and what it says after.
// spec/README.md has the promises that go with these messages.

export const ACTION = "_acp-retry/action";
export const ACTION_RESULT = "_acp-retry/action_result";
export const WITNESS = "_acp-retry/witness";
/** A notification that the turn is silent because the agent will ask its model again `at` a time, in epoch ms. */
export const MODEL_RETRY = "_acp-retry/model_retry";

/** The request `_acp-retry/action`, which comes before the side effect. */
export interface ActionRequest {
  /** ACP's own id. A sub-agent gives its parent's. */
  readonly sessionId: string;
  /** ACP's own id, where the call shows over ACP. */
  readonly toolCallId: string;
  /** One of ACP's tool kinds. */
  readonly kind: string;
  readonly title: string;
  /** All that decides the effect, and nothing else, so that equal calls have equal inputs. */
  readonly input: unknown;
  /** The model did not name the command's folder, and may think that its shell is still where an earlier one was. */
  readonly cwdIsImplied?: boolean | undefined;
}

/** The client commits the request before it answers. No answer means that the action must not run. */
export type ActionAnswer = { readonly run: true } | { readonly run: false; readonly message: string };

/** The notification `_acp-retry/action_result`. An action that was cut short midway has none. */
export interface ActionResult {
  readonly sessionId: string;
  readonly toolCallId: string;
  /** `failed`: it ran to its own end and reported a failure. `not-run`: it never started. */
  readonly status: "completed" | "failed" | "not-run";
  readonly exitCode?: number;
  /** The end of its output. */
  readonly output?: string;
}

/** The request `_acp-retry/witness`, from an agent with `provesActions`. It is answered `{}` once committed. */
export interface WitnessReport {
  readonly sessionId: string;
  /** True: every side effect of this turn will be asked for. False: one may not be, which holds for the turn. */
  readonly live?: boolean;
  /** Why `live` is false, as a clause for people. */
  readonly reason?: string;
  /** A tool call that cannot act except through action requests, and so needs no record of its own. */
  readonly covered?: string;
}

/** What the keepers of a dead agent recorded for one session. A keeper runs a command, and outlives the agent. */
export interface KeptResults {
  readonly results: ActionResult[];
  /** Whether a kept command may still be at work. */
  readonly running: boolean;
  /** More than that: one is seen to live, though it was killed. */
  readonly survives?: true;
  /** The turn was cut before it could say `live`, but its session's hooks are known to have been in place. */
  readonly live?: boolean;
}

export interface KeptWait {
  /** Commands that still run after this time are stopped, and have no result. */
  readonly timeoutMs: number;
  /** Ends the wait early, with the same effect as the timeout. */
  readonly signal: AbortSignal;
}
