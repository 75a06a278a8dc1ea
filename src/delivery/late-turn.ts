// A session can make a request after its turn has completed. That is ruled on, and added to the prompt's record.
import type { LateListener } from "../core/agent-client.js";
import { updated } from "../core/updated.js";
import type { Agent } from "./agent.js";
import { ClaimedPrompt } from "./claimed-prompt.js";
import { TurnDriver, type TurnSetting } from "./turn-driver.js";

/** What it gives is kept for long, so it holds neither the turn nor its text. */
export function lateListener(
  { context, log, view }: ClaimedPrompt,
  agent: Agent,
  fail: TurnSetting["fail"],
): LateListener | undefined {
  const { records, clock } = context;
  if (records.amend === undefined) return undefined;
  const textless = updated(view, { text: null });
  return (done) => {
    if (!agent.usable) return null;
    const amending = Object.create(log, { change: { value: records.amend?.bind(records) } });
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
