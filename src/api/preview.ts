// A dry run: what would become of each prompt of an inbox. It refuses what storing them would refuse.
import type { ContentBlock } from "@agentclientprotocol/sdk";
import {
  afterCorrection,
  checkCorrection,
  checkFolder,
  conversationIdOf,
  folderOf,
  join,
  keyConflict,
  rejoin,
} from "../core/admission.js";
import type { Conversation, Meta } from "../core/model.js";
import { phaseOf, type State } from "../core/states.js";
import type { Arrival, Outbox } from "../delivery/outbox.js";
import { submissionOf } from "../delivery/submission.js";
import type { Folders } from "./wiring.js";

export interface Preview {
  readonly key: string;
  /** "wait": it is being sent, is held, or is behind a prompt that is held. "skip": it is final. */
  readonly action: "send" | "wait" | "skip";
  /** Null if it is not stored yet, or would replace one that was never sent. */
  readonly state: State | null;
  readonly conversation: string | null;
  /** The folder in which the agent would work. */
  readonly cwd: string;
  readonly prompt: readonly ContentBlock[];
  readonly priority: number;
  readonly runAt: string | null;
  readonly meta: Meta | null;
}

export async function* previewsOf(
  outbox: Outbox,
  arrivals: Iterable<Arrival>,
  { defaultCwd, isFolder }: Folders,
): AsyncGenerator<Preview> {
  const fingerprints = new Map<string, string>();
  const conversations = new Map<string, Conversation>();
  for (const { entry, origin, corrects } of arrivals) {
    const submission = submissionOf(entry, defaultCwd, origin);
    const { key, fingerprint, cwd } = submission;
    const earlier = fingerprints.get(key);
    if (earlier === fingerprint) continue;
    if (earlier !== undefined) throw keyConflict(submission);
    fingerprints.set(key, fingerprint);

    const id = conversationIdOf(submission);
    const stored = await outbox.get(key);
    const isRepeat = stored?.prompt.fingerprint === fingerprint;
    if (stored !== null && !isRepeat) checkCorrection({ ...submission, corrects }, stored.prompt);
    if (!isRepeat) checkFolder({ ...submission, lacksFolder: cwd !== null && !isFolder(cwd) });
    const known = stored?.conversation.id === id ? stored : await outbox.head(id);
    const before = conversations.get(id) ?? known?.conversation ?? null;
    const conversation =
      before !== null && known !== null && known === stored
        ? (isRepeat ? rejoin : afterCorrection)(submission, before)
        : join(submission, before);
    if (entry.conversation !== null) conversations.set(id, conversation);

    const state = isRepeat ? stored.prompt.state : null;
    const phase = phaseOf(state ?? "queued");
    yield {
      key,
      action: phase === "final" ? "skip" : phase === "waiting" && !known?.heldKey ? "send" : "wait",
      state,
      conversation: entry.conversation,
      cwd: folderOf(conversation, submission.fallbackCwd),
      prompt: entry.content,
      priority: entry.priority ?? 0,
      runAt: entry.runAt ? new Date(entry.runAt).toISOString() : null,
      meta: entry.meta ?? null,
    };
  }
}
