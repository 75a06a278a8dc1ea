// Prompts in each state, reached by the decisions themselves.
import { join, newPrompt } from "../../src/core/admission.js";
import { beginAttempt, endAttempt, hold } from "../../src/core/attempts.js";
import { begin, withEvidence } from "../../src/core/change.js";

export const SESSION = { id: "s1", cwd: "/project", settings: { config: {} }, finished: false };
export const TURN = { agent: "mark", since: 1_000 };
export const PLAN = { ...TURN, protocol: 1, ledger: null, preface: null };
export const POLICY = { maxAttempts: 3, now: 5_000, random: 0.5 };
export const EXITED = { cause: "agent-exited", detail: "the agent exited" };

export function submission(key, fields = {}) {
  return {
    key,
    conversation: null,
    fingerprint: `print of ${key}`,
    content: [{ type: "text", text: `text of ${key}` }],
    cwd: null,
    defaultCwd: null,
    fallbackCwd: "/here",
    origin: "",
    ...fields,
  };
}

export const answered = (stopReason, failure = null) => ({ type: "answered", stopReason, failure });

/** An error answer. With no fields it is one that proves nothing. */
export function failed(fields = {}) {
  const claim = {
    verdict: "possibly-incorporated",
    reason: "no-evidence",
    cause: "agent-error",
    transient: true,
    ...fields,
  };
  return { type: "failed", claim, failure: { cause: claim.cause, detail: "the agent gave an error" } };
}

export const refused = (fields = {}) =>
  failed({ verdict: "safe-to-resend", reason: "agent-rejected", ...fields });
export const NOT_SENT = { type: "not-sent", failure: EXITED };
export const CUT = { type: "cut", failure: EXITED };

export const send = (current, plan = {}) =>
  beginAttempt(current, {
    ...PLAN,
    session: current.conversation.session ?? SESSION,
    freshKey: `key ${current.prompt.attempts.length + 1}`,
    ...plan,
  });
export const act = (current) => withEvidence(begin(current), "activity-seen");
export const end = (current, ending, policy = POLICY) => endAttempt(begin(current), ending, policy);

export function queued() {
  const given = submission("a", { conversation: "ada" });
  return { prompt: newPrompt(given, 1, 0), conversation: join(given, null) };
}

export const sending = () => send(queued());
export const accepted = () => act(sending());
export const inDoubt = () => hold(end(sending(), CUT), null);
export const interrupted = () => hold(end(accepted(), CUT), null);
export const completed = () => end(accepted(), answered("end_turn"));
export const rejected = () => end(sending(), refused({ transient: false }));

export function view({ prompt, conversation }, fields = {}) {
  return { prompt, conversation, heldKey: null, owner: null, halt: null, text: null, ...fields };
}
