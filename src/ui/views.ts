// Reads from the outbox what each view of the page shows.
import { setImmediate } from "node:timers/promises";
import { causeOf, groupsOf } from "../api/selection.js";
import { hasTimeLeft, isAsking, waitingIn } from "../core/approvals.js";
import { mayHaveActed, toolCallsIn } from "../core/journal.js";
import { PAGE_SIZE } from "../core/limits.js";
import type { Block, TimelineEvent } from "../core/model.js";
import { type PromptRecord, type PromptView, recordOf } from "../core/record.js";
import { phaseOf, statesIn } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import type { Outbox } from "../delivery/outbox.js";
import type { Search } from "../store/browse.js";
import { storedPrompts, wholeView } from "../store/reads.js";
import type { Store } from "../store/store.js";
import { ordersFor, stampOf } from "./orders.js";
import { actionStep, attemptsOf } from "./steps.js";
import { sentence, verdictOf } from "./verdict.js";
import type { Case, Chart, Detail, Listing, NeedsYou, Overview, Range, Row } from "./wire.js";

const ROWS_IN_PAGE = 50;
const CASES_IN_GROUP = 5;
const EXCERPT_LENGTH = 200;
/** A prompt or an answer can be 30 MB. */
const TEXT_SHOWN = 100_000;
const MINUTE = 60_000;

export const RANGES: Readonly<Record<Range, { step: number; count: number }>> = {
  "15m": { step: MINUTE / 3, count: 45 },
  "1h": { step: MINUTE, count: 60 },
  "24h": { step: 30 * MINUTE, count: 48 },
  "7d": { step: 180 * MINUTE, count: 56 },
};

export async function overview(outbox: Outbox): Promise<Overview> {
  const { counts, workers, cost, waitingSince, pause } = await outbox.stats();
  // Why the last worker gave up, if it did.
  const halt = JSON.parse((await outbox.store.setting("halt")) ?? "null") as Failure | null;
  const obstacle = pause ?? halt;
  return {
    counts,
    // Behind its name, a host has the marks that tell one boot or container from another.
    workers: workers.map(({ host, pid }) => ({ host: host.replace(/\/.*/, ""), pid })),
    cost,
    waitingSince: waitingSince === null ? null : Date.parse(waitingSince),
    pause: obstacle && { reason: sentence(obstacle.detail), until: pause && Date.parse(pause.nextTryAt) },
  };
}

export async function chart({ store }: Outbox, range: Range): Promise<Chart> {
  const { step, count } = RANGES[range];
  const from = (Math.floor(Date.now() / step) + 1 - count) * step;
  return { from, step, ...(await store.browse().activity({ from, step, count })) };
}

export async function listing({ store }: Outbox, search: Search, page: number): Promise<Listing> {
  const { total, positions } = await store.browse().find(search, (page - 1) * ROWS_IN_PAGE, ROWS_IN_PAGE);
  const found = await store.list({ positions, contents: true }, ROWS_IN_PAGE);
  const prompts = found.map(({ view, content }) => rowOf(view, content)).reverse();
  return { total, pageSize: ROWS_IN_PAGE, prompts };
}

/** Gives a way to go through the prompts that match now, in the order stored. */
export async function recordsFound(
  { store }: Outbox,
  search: Search,
): Promise<() => AsyncGenerator<PromptRecord>> {
  const all = (await store.browse().find(search, 0, Number.MAX_SAFE_INTEGER)).positions.reverse();
  return async function* () {
    for (let at = 0; at < all.length; at += PAGE_SIZE) {
      for (const stored of await store.list(
        { positions: all.slice(at, at + PAGE_SIZE), texts: true },
        PAGE_SIZE,
      ))
        yield recordOf(await wholeView(store, stored));
      // SQLite answers at once, so a worker in this process would otherwise get no turn until the end.
      await setImmediate();
    }
  };
}

export async function needsYou(outbox: Outbox): Promise<NeedsYou> {
  const { store } = outbox;
  const firstKeys = new Map<string, string[]>();
  async function* noted(): AsyncGenerator<PromptView> {
    for await (const view of stuckPrompts(store)) {
      const { key, state, pruned } = view.prompt;
      const name = `${phaseOf(state) === "held" ? "held" : state} ${causeOf(view)}`;
      const keys = firstKeys.get(name) ?? [];
      const isBlocked = state === "queued" && view.heldKey !== null;
      if (keys.length < CASES_IN_GROUP && !isBlocked && !pruned) firstKeys.set(name, [...keys, key]);
      yield view;
    }
  }
  const groups = (await groupsOf(outbox, noted())).map(async ({ state, cause, count, blocked, example }) => {
    const keys = firstKeys.get(`${state} ${cause}`) ?? [example];
    const cases = (await store.list({ keys, contents: true }, CASES_IN_GROUP)).map(
      async ({ view, content }) => caseOf(view, content, await store.timeline(view.prompt.position)),
    );
    return { state, cause, count, blocked, cases: await Promise.all(cases) };
  });
  const [grouped, asked] = await Promise.all([Promise.all(groups), approvalsIn(outbox)]);
  return { ...asked, groups: grouped };
}

async function approvalsIn(outbox: Outbox): Promise<Omit<NeedsYou, "groups">> {
  const all = await outbox.approvals();
  const shown = all.slice(0, ROWS_IN_PAGE);
  const found = await outbox.store.list({ keys: shown.map(({ key }) => key), contents: true }, ROWS_IN_PAGE);
  const approvals = found.flatMap(({ view, content }) =>
    shown
      .filter(({ key }) => key === view.prompt.key)
      .map((approval) => ({ row: rowOf(view, content), approval })),
  );
  return { approvalCount: all.length, approvals };
}

/** Leaves out the many that are completed, or only wait for their turn. */
async function* stuckPrompts(store: Store): AsyncGenerator<PromptView> {
  for await (const { view } of storedPrompts(store, { states: statesIn("held") })) yield view;
  for await (const { view } of storedPrompts(store, { states: ["rejected", "queued"], only: "at-rest" }))
    yield view;
}

export async function detail(outbox: Outbox, key: string): Promise<Detail> {
  // The prompt is read before its timeline, so that the stamp is never newer than what is shown.
  const view = await outbox.read(key);
  const { prompt } = view;
  const events = await outbox.store.timeline(prompt.position);
  const content = await outbox.store.content(prompt.position);
  const transcript = await outbox.transcript(key);
  const { sessionId, meta, cwd, cost, usage, runAt } = recordOf(view);
  return {
    ...caseOf(view, content, events),
    prompt: content && shortened(textOf(content)),
    answer: view.text && shortened(view.text),
    cwd,
    cost,
    tokens: usage?.totalTokens ?? null,
    runAt,
    sessionId,
    meta,
    approvals: waitingIn(view).filter((approval) => hasTimeLeft(approval, Date.now())),
    timeline: attemptsOf(prompt, events, transcript),
  };
}

function rowOf(view: PromptView, content: readonly Block[] | null): Row {
  const { key, conversation, state, cause, blockedBy, attempts } = recordOf(view);
  const excerpt = content && textOf(content).slice(0, EXCERPT_LENGTH);
  return {
    key,
    conversation,
    state,
    cause,
    blockedBy,
    isAsking: isAsking(view.prompt),
    attempts,
    updatedAt: view.prompt.updatedAt,
    excerpt,
  };
}

function caseOf(view: PromptView, content: readonly Block[] | null, events: readonly TimelineEvent[]): Case {
  const { prompt } = view;
  const actions = toolCallsIn(events)
    .filter(mayHaveActed)
    .map((call) => actionStep(call, prompt));
  return {
    ...rowOf(view, content),
    // Each new run looks at a hold, and that is no change to a person.
    updatedAt: events.findLast(({ type }) => type === "state")?.at ?? prompt.updatedAt,
    verdict: verdictOf(view, events, actions),
    action: actions.findLast(({ outcome }) => outcome === "unknown") ?? actions.at(-1) ?? null,
    otherActions: Math.max(0, actions.length - 1),
    orders: ordersFor(prompt),
    stamp: stampOf(prompt),
  };
}

function textOf(content: readonly Block[]): string {
  return content.map(({ type, text }) => text ?? `[${type}]`).join("\n");
}

function shortened(text: string): string {
  if (text.length <= TEXT_SHOWN) return text;
  return `${text.slice(0, TEXT_SHOWN)}… (cut here; acp-retry show --format json has all of it)`;
}
