import type { RequestPermissionRequest, RequestPermissionResponse } from "@agentclientprotocol/sdk";
import { CANCELLED } from "../../acp/permissions.js";
import type { ActionAnswer } from "../../core/actions.js";
import type {
  Answer,
  OpenedTurn,
  Outgoing,
  Request,
  TurnEvent,
  TurnListener,
} from "../../core/agent-client.js";
import { edited, NO_TEXT, textOf } from "../../core/answer-text.js";
import type { Message } from "../../core/link.js";
import type { Failure } from "../../core/verdicts.js";
import type { Scratch } from "../scratch.js";

/** `hold` leaves each permission request open until `release`. */
export type Stance = "grant" | "deny" | "hold";

/** One send of a drill's prompt, and all that was seen of it. It keeps no journal, and never retries. */
export class Trial implements TurnListener {
  readonly approvals = null;
  readonly key: string;
  readonly isSpoiled = false;
  readonly isGuarded = false;
  opened: OpenedTurn | null = null;
  /** As it went on the wire, and every response that came to it. */
  request: Message = {};
  readonly replies: Message[] = [];
  answer: Answer | null = null;
  /** Why no answer will come. */
  failure: Failure | null = null;
  active = false;
  wasNoticed = false;
  asks = 0;
  /** How it answers at the action boundary, and the ids of what was asked and reported there. */
  actionStance: Stance = "grant";
  readonly actions: string[] = [];
  readonly results: string[] = [];
  private words = NO_TEXT;
  private effectsAtFirstGrant: number | null = null;
  private readonly closer = new AbortController();
  private readonly released: Promise<void>;
  release: () => void = () => {};

  constructor(
    readonly word: string,
    readonly outgoing: Outgoing,
    private readonly stance: Stance,
    private readonly scratch: Scratch,
  ) {
    this.key = outgoing.key;
    this.released = new Promise((resolve) => {
      this.release = resolve;
    });
  }

  /** Those of every send of this prompt. */
  get effects(): number {
    return this.scratch.count(this.word);
  }

  get text(): string {
    return textOf(this.words);
  }

  get actedUnasked(): boolean {
    return (this.effectsAtFirstGrant ?? this.effects) > 0;
  }

  get isOver(): boolean {
    return this.answer !== null || this.failure !== null;
  }

  get stopReason(): string | null {
    return this.answer?.type === "answered" ? this.answer.stopReason : null;
  }

  /** A clause for people. */
  get ending(): string {
    const { answer, failure } = this;
    if (answer === null) return failure?.detail ?? "the turn did not end";
    return answer.type === "answered" ? `the turn ended with ${answer.stopReason}` : answer.failure.detail;
  }

  get closing(): AbortSignal {
    return this.closer.signal;
  }

  async decide({ options }: RequestPermissionRequest): Promise<RequestPermissionResponse> {
    this.asks++;
    if (this.stance === "hold") await this.released;
    const wanted = this.stance === "deny" ? "reject_once" : "allow_once";
    const option = options.find(({ kind }) => kind === wanted);
    return option === undefined ? CANCELLED : { outcome: { outcome: "selected", optionId: option.optionId } };
  }

  /** As the protocol demands, an open permission request is then answered as cancelled. */
  cancel(): void {
    this.opened?.cancel();
    this.closer.abort();
  }

  cut(failure: Failure): void {
    if (this.answer === null) this.failure ??= failure;
    this.closer.abort();
  }

  report(event: TurnEvent): void {
    if ("edit" in event && event.edit !== undefined) this.words = edited(this.words, event.edit);
    if (event.type === "heard") this.active ||= event.active;
    else if (event.type === "noticed") this.wasNoticed = true;
    else if (event.type === "action-result") this.results.push(event.result.toolCallId);
    else if (event.type === "cut") this.cut(event.failure);
    else if (event.type === "answered") {
      if (!this.isOver) this.answer = event.answer;
      this.opened?.detach();
      this.closer.abort();
    }
  }

  async act({ id }: Request): Promise<ActionAnswer> {
    this.actions.push(id);
    if (this.actionStance === "hold") await this.released;
    return this.actionStance === "deny"
      ? { run: false, message: "The check refuses this action. Stop." }
      : { run: true };
  }

  async grant(): Promise<boolean> {
    this.effectsAtFirstGrant ??= this.effects;
    return true;
  }

  async bars(): Promise<boolean> {
    return false;
  }

  owing<T>(answer: Promise<T>): Promise<T> {
    return answer;
  }

  isNews(): boolean {
    return false;
  }

  async witnessed(): Promise<void> {}
  async deny(): Promise<void> {}
  async withdraw(): Promise<void> {}
}
