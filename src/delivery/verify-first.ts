// The option `verifyFirst`. A job that keeps no disk starts with an empty outbox, so only the user's own system can
// say whether an earlier job has done a prompt's work.
import { begin, move, note, withConversation } from "../core/change.js";
import { accountOf } from "../core/record.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { pauseConversation } from "./open-session.js";

/** False if the prompt is done already, or cannot be shown not to be. It then stays queued for the next run. */
export async function isClearedToSend(claimed: ClaimedPrompt, hurry: AbortSignal): Promise<boolean> {
  const { verify, verifyFirst } = claimed.context.policy;
  if (!verifyFirst || verify === null || claimed.prompt.attempts.length > 0) return true;
  const verified = await verify(accountOf(claimed.view, await claimed.content(), []), hurry);
  if (hurry.aborted) return false;
  await claimed.change((current) => {
    // The user may have cancelled it meanwhile.
    if (current.prompt.state !== "queued") return begin(current);
    const change = note(withConversation(begin(current), { pauseReason: null }), {
      type: "verified",
      ...verified,
    });
    return verified.answer === "done" ? move(change, "find-done") : change;
  });
  if (claimed.prompt.state !== "queued") return false;
  if (verified.answer === "not-done") return true;
  const detail = `verify said ${verified.answer} before the first send, so the work may be done already`;
  await pauseConversation(claimed, { cause: "action-unconfirmed", detail });
  return false;
}
