// A session can make a request after its turn has completed. That is ruled on, and added to the prompt's record.
import type { LateListener } from "../core/agent-client.js";
import { amendTrial, wasResent } from "../core/orders.js";
import { updated } from "../core/updated.js";
import type { Agent } from "./agent.js";
import { ClaimedPrompt } from "./claimed-prompt.js";
import type { ConversationLog } from "./context.js";
import { TurnDriver, type TurnSetting } from "./turn-driver.js";

/**
 * What it gives is kept for long, so it holds neither the turn nor its text. `isTrial`: the turn was denied all that
 * it asked for, so the user may resend it. Its completion may not be stored yet.
 */
export function lateListener(
  { context, log, view }: ClaimedPrompt,
  agent: Agent,
  fail: TurnSetting["fail"],
  isTrial: boolean,
): LateListener | undefined {
  const { records, clock } = context;
  if (records.amend === undefined) return undefined;
  const textless = updated(view, { text: null });
  const attempt = view.prompt.attempts.length;
  let lastWrite: Promise<unknown> = Promise.resolve();
  return (done) => {
    if (!agent.usable) return null;
    const amend = records.amend?.bind(records) as ConversationLog["change"];
    // One at a time, since each rests on the journal as the last one left it.
    const amendInTurn: ConversationLog["change"] = (key, decide) => {
      const write = lastWrite.then(async () => {
        const after = await amend(key, amendTrial(decide, attempt, await log.timeline(key)));
        if (wasResent(after.prompt, attempt)) turn.cancel();
        return after;
      });
      lastWrite = write.then(
        () => {},
        () => {},
      );
      return write;
    };
    const amending = Object.create(log, { change: { value: isTrial ? amendInTurn : amend } });
    const claimed = new ClaimedPrompt(context, amending, textless);
    const turn = new TurnDriver(claimed, agent, { since: clock.now(), fail, isLate: true });
    turn.take({ type: "late-request" });
    agent.turns.add(turn);
    void turn.quiet.then(() => {
      agent.turns.delete(turn);
      turn.detach();
      done();
    });
    return turn;
  };
}
