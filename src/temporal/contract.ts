// What workflows and activities say to each other. All of it lands in Temporal's history, so none of it may
// hold a prompt, an answer or an agent's words. It is loaded in the workflow sandbox: import only types.
import type { Resolution } from "../core/model.js";
import type { PromptRecord } from "../core/record.js";

/** A prompt's record without the answer, the user's own fields and the agent's calls. Read those from the outbox. */
export type Outcome = Omit<PromptRecord, "text" | "meta" | "stopped" | "approvals">;

/** A conversation by its name or, for a prompt that is in none, by that prompt's key. */
export type ConversationRef = { readonly conversation: string } | { readonly key: string };

export interface ResolveOrder {
  readonly key: string;
  readonly resolution: Resolution;
  /**
   * `attempts` of the held record. "resend" and "continue" need it: an order can arrive twice, and must not
   * also count for the next time that the prompt is held.
   */
  readonly attempts?: number;
}

export interface Progress {
  /** The prompt that was worked on. Null if the conversation had none open. */
  readonly outcome: Outcome | null;
  /** `waiting`: it needs a person. `more`: another prompt is ready. `done`: nothing is open. */
  readonly status: "waiting" | "more" | "done";
}

/** Each is safe to run again at any moment, also while an earlier try is still going. */
export interface Activities {
  /** Delivers a stored prompt, and any before it in its conversation. Returns when it is final or needs a person. */
  deliverPrompt(key: string): Promise<Outcome>;
  /** The same for whichever prompt the conversation is at. */
  deliverNextPrompt(conversation: ConversationRef): Promise<Progress>;
  /** The key of the prompt that the conversation is at, or null if none is open. */
  nextPromptKey(conversation: ConversationRef): Promise<string | null>;
  /** Records a cancel in the outbox, unless the prompt is final. */
  cancelPrompt(key: string): Promise<Outcome>;
  resolvePrompt(order: ResolveOrder): Promise<Outcome>;
}

export const WORKFLOW_TYPE = "conversationWorkflow";
export const WAKE_SIGNAL = "wake";
/** In the details of a cancelled activity that has itself told the outbox. */
export const CANCEL_RECORDED = "cancel-recorded";
