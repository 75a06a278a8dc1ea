import { begin, withConversation } from "../core/change.js";
import type { Block, Decision, Session } from "../core/model.js";
import { cancel } from "../core/orders.js";
import type { PromptView } from "../core/record.js";
import { ClaimedPrompt } from "../delivery/claimed-prompt.js";
import type { Context } from "../delivery/context.js";
import { logOf, type WorkerContext } from "../delivery/stored-records.js";
import type { Claim, Lease } from "../store/store.js";

/** One session of the caller's, as a conversation in an outbox in memory, so that the outbox's recovery can work on it. */
export class Books {
  /** A prompt that is never sent. Work on the session that is for no prompt is done in its name. */
  private readonly anchor: string;
  private readonly name: string;
  readonly ready: Promise<Lease>;

  constructor(
    private readonly context: WorkerContext,
    run: number,
    session: Session,
  ) {
    this.anchor = context.clock.uniqueId();
    this.name = session.id;
    this.ready = this.add(this.anchor, []).then(async () => {
      const { lease } = (await context.store.claimNext(run, [], [this.conversationId])) as Claim;
      const fresh = { session, sessionKey: null, openTurn: null, pauseReason: null };
      await context.store.change(this.anchor, lease, (current) => withConversation(cancel(current), fresh));
      return lease;
    });
  }

  get conversationId(): string {
    return `c:${this.name}`;
  }

  async add(key: string, content: readonly Block[]): Promise<void> {
    const place = { cwd: null, defaultCwd: null, fallbackCwd: "", origin: "" };
    await this.context.store.addPrompts([
      { key, conversation: this.name, fingerprint: key, content, ...place },
    ]);
  }

  async claimed(key: string = this.anchor, context: Context = this.context): Promise<ClaimedPrompt> {
    const lease = await this.ready;
    const view = (await this.context.store.read(key)) as PromptView;
    return new ClaimedPrompt(context, logOf(this.context.store, { lease, view }), view);
  }

  async change(key: string, decide: Decision): Promise<void> {
    await this.context.store.change(key, await this.ready, decide);
  }

  changeSession(change: (session: Session) => Session): Promise<void> {
    return this.change(this.anchor, (current) => {
      const { session } = current.conversation;
      return withConversation(begin(current), { session: session && change(session), pauseReason: null });
    });
  }
}
