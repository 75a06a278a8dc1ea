// What a person who browses an outbox asks of its store: a search, and how much happened when.
import type { Block, TimelineEvent } from "../core/model.js";
import { failureOf, type PromptView } from "../core/record.js";
import type { State } from "../core/states.js";
import type { Cause } from "../core/verdicts.js";
import { timelineFrom } from "./rows.js";

/** Each field narrows the result. */
export interface Search {
  /** Each must be in the key, in the conversation's name or in the prompt's text, in either case. */
  readonly words: readonly string[];
  readonly states?: readonly State[] | undefined;
  /** The cause in the prompt's record. */
  readonly cause?: Cause | undefined;
  readonly conversationId?: string | undefined;
  /** Changed at this time or later. */
  readonly since?: number | undefined;
}

export interface Found {
  readonly total: number;
  /** The newest first. */
  readonly positions: number[];
}

/** `count` spans of `step` ms, one after another. */
export interface Spans {
  readonly from: number;
  readonly step: number;
  readonly count: number;
}

/** A number for each span. A fault counts even if its prompt got over it, until that prompt is pruned. */
export interface Activity {
  readonly completed: number[];
  readonly faults: number[];
}

export interface Browsing {
  find(search: Search, offset: number, limit: number): Promise<Found>;
  activity(spans: Spans): Promise<Activity>;
}

/** Only a row of the timeline that has a failure holds this, since JSON escapes the quotes in any text. */
export const HAS_FAILURE = `events LIKE '%"type":"failure"%'`;

/** The letter in both cases, or null if it has none. The databases' own rules for case depend on their set-up. */
export function bothCases(letter: string): string | null {
  const cases = letter.toLowerCase() + letter.toUpperCase();
  return letter.toLowerCase() !== letter.toUpperCase() && [...cases].length === 2 ? cases : null;
}

/** A character as it stands within a JSON string. */
export function inJson(character: string): string {
  return JSON.stringify(character).slice(1, -1);
}

/** `completed` has a count for the number of each span that has any. */
export function activityFrom(
  { from, step, count }: Spans,
  completed: Iterable<readonly [number, number]>,
  timelineRows: readonly string[],
): Activity {
  const tally = (counts: Iterable<readonly [number, number]>): number[] => {
    const sums = new Array<number>(count).fill(0);
    for (const [span, more] of counts) if (span >= 0 && span < count) sums[span] = (sums[span] ?? 0) + more;
    return sums;
  };
  const failures = timelineFrom(undefined, timelineRows).filter(({ type }) => type === "failure");
  return {
    completed: tally(completed),
    faults: tally(failures.map(({ at }) => [Math.floor((at - from) / step), 1])),
  };
}

interface BrowsedRow {
  readonly view: PromptView;
  readonly content: readonly Block[] | null;
  readonly timeline: readonly TimelineEvent[];
}

/** For a store that has all its prompts at hand, in the order stored. */
export function browseRows(rows: () => BrowsedRow[]): Browsing {
  return {
    async find(search, offset, limit) {
      const positions = rows()
        .filter((row) => fits(row, search))
        .map(({ view }) => view.prompt.position)
        .reverse();
      return { total: positions.length, positions: positions.slice(offset, offset + limit) };
    },
    async activity(spans) {
      const all = rows();
      const completed = all
        .filter(({ view }) => view.prompt.state === "completed")
        .map(({ view }) => [Math.floor((view.prompt.updatedAt - spans.from) / spans.step), 1] as const);
      return activityFrom(
        spans,
        completed,
        all.map(({ timeline }) => JSON.stringify(timeline)),
      );
    },
  };
}

function fits(
  { view, content }: BrowsedRow,
  { words, states, cause, conversationId, since }: Search,
): boolean {
  const { prompt, conversation } = view;
  const texts = [prompt.key, conversation.name, ...(content ?? []).map(({ text }) => text)];
  return (
    (states?.includes(prompt.state) ?? true) &&
    (cause === undefined || cause === failureOf(view)?.cause) &&
    (conversationId ?? conversation.id) === conversation.id &&
    prompt.updatedAt >= (since ?? 0) &&
    words.every((word) => texts.some((text) => text?.toLowerCase().includes(word.toLowerCase())))
  );
}
