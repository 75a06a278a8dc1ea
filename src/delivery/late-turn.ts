// A session can make a request after its turn has completed. That is ruled on, and added to the prompt's record.
import type { LateListener } from "../core/agent-client.js";
import { begin } from "../core/change.js";
import type { Attempt, Change, Conversation, Decision, Prompt, PromptEvent } from "../core/model.js";
import { amendTrial } from "../core/orders.js";
import type { PromptView } from "../core/record.js";
import { updated } from "../core/updated.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import type { AgentRecords, Context } from "./context.js";
import { TurnDriver, type TurnPrompt, type TurnSetting } from "./turn-driver.js";

type Amend = NonNullable<AgentRecords["amend"]>;

/**
 * What it gives is kept for long, so it holds neither the turn, its lease nor its text. `isTrial`: the turn was denied
 * all that it asked for, so the user may have it go again. Its completion may not be stored yet.
 */
export function lateListener(
  { context, log, view }: ClaimedPrompt,
  agent: Agent,
  fail: TurnSetting["fail"],
  isTrial: boolean,
): LateListener | undefined {
  const { records, clock } = context;
  const amend = records.amend?.bind(records);
  if (amend === undefined) return undefined;
  let turn: TurnDriver | null = null;
  const ended = new EndedPrompt(
    context,
    isTrial
      ? amendingTrial(amend, view.prompt.attempts.length, log.timeline(view.prompt.key), () => turn?.cancel())
      : amend,
    updated(view, { text: null }),
  );
  return (done) => {
    if (!agent.usable) return null;
    const late = new TurnDriver(ended, agent, { since: clock.now(), fail, isLate: true });
    turn = late;
    late.take({ type: "late-request" });
    agent.turns.add(late);
    void late.quiet.then(() => {
      agent.turns.delete(late);
      late.detach();
      if (turn === late) turn = null;
      done();
    });
    return late;
  };
}

/** `onRefused` is called before the write resolves, and so before the agent can hear of a grant that was not stored. */
function amendingTrial(
  amend: Amend,
  attempt: number,
  timeline: Promise<readonly PromptEvent[]>,
  onRefused: () => void,
): Amend {
  let known = timeline;
  known.catch(() => {});
  // One at a time, since each rests on the journal as the last one left it.
  return (key, decide) => {
    const before = known;
    const write = before.then(async (events) => {
      let change = null as Change | null;
      const after = await amend(key, (current, isNext) => {
        change = amendTrial(decide(current, isNext), attempt, events);
        return change ?? begin(current);
      });
      if (change === null) onRefused();
      return { after, events: [...events, ...(change?.events ?? [])] };
    });
    known = write.then(
      ({ events }) => events,
      () => before,
    );
    known.catch(() => {});
    return write.then(({ after }) => after);
  };
}

/** A prompt that is written to with no lease. Its answer is final, so its late turns never see that. */
class EndedPrompt implements TurnPrompt {
  constructor(
    readonly context: Context,
    private readonly amend: Amend,
    public view: PromptView,
  ) {}

  get prompt(): Prompt {
    return this.view.prompt;
  }

  get conversation(): Conversation {
    return this.view.conversation;
  }

  get attempt(): Attempt {
    return this.prompt.attempts.at(-1) as Attempt;
  }

  async change(decide: Decision): Promise<void> {
    this.view = updated(await this.amend(this.prompt.key, decide), { text: null });
  }
}
