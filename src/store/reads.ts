// Reading prompts from any store, with no more than one long text in memory at a time.
import { PAGE_SIZE } from "../core/limits.js";
import type { Block, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import type { TranscriptEntry } from "../core/transcript.js";
import type { Query, Store, StoredPrompt, TranscriptRow } from "./store.js";

/** All that the query finds, a page at a time. */
export async function* storedPrompts(store: Store, query: Query): AsyncGenerator<StoredPrompt> {
  for (let after = query.after ?? 0; ; ) {
    const page = await store.list({ ...query, after }, PAGE_SIZE);
    yield* page;
    if (page.length < PAGE_SIZE || page.length === query.keys?.length) return;
    after = (page.at(-1) as StoredPrompt).view.prompt.position;
  }
}

export async function wholeView(store: Store, { view, hasLongText }: StoredPrompt): Promise<PromptView> {
  return hasLongText ? { ...view, text: await store.text(view.prompt.position) } : view;
}

export async function firstView(store: Store, query: Query): Promise<PromptView | null> {
  const [found] = await store.list({ ...query, texts: true }, 1);
  return found === undefined ? null : wholeView(store, found);
}

export async function contentOfKey(store: Store, key: string): Promise<Block[] | null> {
  const [found] = await store.list({ keys: [key] }, 1);
  return found === undefined ? null : store.content(found.view.prompt.position);
}

export async function timelineOfKey(store: Store, key: string): Promise<TimelineEvent[]> {
  const [found] = await store.list({ keys: [key] }, 1);
  return found === undefined ? [] : store.timeline(found.view.prompt.position);
}

export async function* transcriptRows(
  store: Pick<Store, "transcript">,
  position: number,
  from: number,
): AsyncGenerator<TranscriptRow> {
  for (let after = from; ; ) {
    const page = await store.transcript(position, after, PAGE_SIZE);
    yield* page;
    if (page.length < PAGE_SIZE) return;
    after = (page.at(-1) as TranscriptRow).number;
  }
}

export async function storedTranscript(store: Store, position: number): Promise<TranscriptEntry[]> {
  const entries: TranscriptEntry[] = [];
  for await (const { entry } of transcriptRows(store, position, 0)) entries.push(entry);
  return entries;
}
