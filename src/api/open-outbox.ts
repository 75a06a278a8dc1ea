import type { ContentBlock } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { warnerOf } from "../base/callbacks.js";
import { check } from "../base/check.js";
import { systemClock } from "../base/clock.js";
import type { Reply, WaitingApproval } from "../core/approvals.js";
import { parseDuration } from "../core/duration.js";
import { AcpRetryError } from "../core/errors.js";
import type { Meta, Resolution } from "../core/model.js";
import { RESOLUTIONS } from "../core/orders.js";
import { type PromptRecord, type PromptView, recordOf } from "../core/record.js";
import type { TranscriptEntry } from "../core/transcript.js";
import type { Outbox as InnerOutbox } from "../delivery/outbox.js";
import { type PauseRecord, pauseRecordOf, type Stats } from "../delivery/stats.js";
import type { Update, WatchOptions } from "../delivery/updates.js";
import { parseEntry } from "../inbox/entry.js";
import { currentUser, defaultDb } from "./environment.js";
import { type InboxFile, type InboxOptions, readInboxFile } from "./inbox-file.js";
import { InboxMemory } from "./memory/inbox-memory.js";
import type { OutboxOptions } from "./options.js";
import { type Preview, previewsOf } from "./preview.js";
import { startsAgent } from "./route.js";
import {
  type Filter,
  filterSchema,
  type Group,
  groupsOf,
  type ListOptions,
  listSchema,
  type Order,
  orderMany,
  select,
} from "./selection.js";

import { foldersOf, wireOutbox } from "./wiring.js";

export interface PromptInput {
  /** Names this prompt in this outbox, for good. */
  key: string;
  /** Prompts with the same name share a session, and go one at a time in the order stored. */
  conversation?: string | null;
  cwd?: string | null;
  prompt: string | readonly ContentBlock[];
  /** Of the conversations that are due, the one whose next prompt has the highest goes first. Default: 0. */
  priority?: number | null;
  /** It is not sent before this time, a Date or ISO 8601. The later prompts of its conversation wait too. */
  runAt?: Date | string | null;
  /** Travels with its record. Like `priority` and `runAt`, it does not count when a key is sent again. */
  meta?: Meta | null;
  /** The W3C header of the trace that its attempts join, in any process. Default: that of the active span. */
  traceparent?: string | null | undefined;
}

export interface AnswerOptions {
  /** The id of the approval that the person saw. If that no longer waits, the answer is refused. */
  id?: string;
  /** Who answered, for the timeline. Default: the user that this process runs as. */
  by?: string;
}

export interface Outbox {
  /** Resolves once the prompt is durable. The same key with the same content only returns its record. */
  send(input: PromptInput): Promise<PromptRecord>;
  /** Stores every prompt of a JSON Lines, CSV or TSV file, or none if a row is bad. Gives their keys, in order. */
  sendFile(path: string, options?: InboxOptions): Promise<string[]>;
  /** A dry run of `sendFile`: tells what would be sent and what is done already, and stores nothing. */
  previewFile(path: string, options?: InboxOptions): Promise<Preview[]>;
  /** Waits until the prompt is final, held or blocked, or until delivery cannot go on. */
  settled(key: string, options?: AbortSignal | { signal?: AbortSignal }): Promise<PromptRecord>;
  get(key: string): Promise<PromptRecord | null>;
  /** In the order stored. For pages, give `limit`, and the last key of the page before as `after`. */
  list(options?: ListOptions): Promise<PromptRecord[]>;
  /** What the agent said and did, in all attempts. It is empty once the prompt is pruned. */
  transcript(key: string): Promise<TranscriptEntry[]>;
  /**
   * Follows a prompt, whichever process delivers it, and ends with the state in which it has settled. Throws
   * `closed` if this outbox closes first: go on in another, with the last cursor as `after`.
   */
  watch(key: string, options?: WatchOptions): AsyncIterableIterator<Update>;
  stats(): Promise<Stats>;
  /** The prompts that need someone, grouped by cause. */
  groups(filter?: Filter): Promise<Group[]>;
  /** Settles a held prompt on your word. "resend" also takes a rejected one. */
  resolve(key: string, resolution: Resolution): Promise<PromptRecord>;
  /** The calls that wait for a person, because of the option `ask`. */
  approvals(): Promise<WaitingApproval[]>;
  /** Lets the prompt's waiting call run, once. It is refused in a process that an agent started. */
  approve(key: string, options?: AnswerOptions): Promise<PromptRecord>;
  /** Refuses the prompt's waiting call. The agent is told so, and its turn goes on. */
  deny(key: string, options?: AnswerOptions): Promise<PromptRecord>;
  /** Bars any further attempt, and asks the agent to end a running turn. It rolls nothing back. */
  cancel(key: string): Promise<PromptRecord>;
  /**
   * `resolve` for several keys, or for every prompt that passes the filter and can take the resolution. One bad key
   * changes nothing. It gives the records that it changed or, with `dryRun`, would change.
   */
  resolveAll(
    which: readonly string[] | Filter,
    resolution: Resolution,
    options?: { dryRun?: boolean },
  ): Promise<PromptRecord[]>;
  /** `cancel` for several keys, or for every open prompt that passes the filter. */
  cancelAll(which: readonly string[] | Filter, options?: { dryRun?: boolean }): Promise<PromptRecord[]>;
  /** Why the agent is paused, and when it is tried next. Null if it is not paused. */
  pause(): Promise<PauseRecord | null>;
  /** Tries again now, after a pause or a refused login. Call it once you have mended the cause. */
  resume(): Promise<void>;
  /** Drops the content of prompts that have been final for that long, such as "30d". Gives how many. */
  prune(options: { olderThan: string }): Promise<number>;
  /** Copies the outbox to a new file. If that is put back, it delivers nothing without `acceptRestored`. */
  backUp(file: string): Promise<void>;
  /**
   * Lets running turns end, stops the agent and closes the store. Queued prompts stay stored. A turn that still
   * runs after `timeout` seconds, or else after ten minutes, is stopped and held.
   */
  close(options?: { timeout?: number }): Promise<void>;
}

const keySchema = z.union([z.string(), z.int(), z.bigint()], "expected a string");
const orderOptions = z.strictObject({ dryRun: z.boolean().optional() });
const text = z.string().optional();
const inboxOptions = z.strictObject({
  key: text,
  prompt: text,
  conversation: text,
  cwd: text,
  priority: text,
  runAt: text,
  encoding: text,
} satisfies Record<keyof InboxOptions, z.ZodType>);
const answerOptions = z.strictObject({ id: text, by: z.string().min(1).max(200).optional() });
const closeOptions = z.object({ timeout: z.number().nonnegative().optional() });
const watchOptions = z.strictObject({ after: text, signal: z.instanceof(AbortSignal).optional() });
const pruneOptions = z.object({ olderThan: z.string('expected a duration with a unit, such as "30d"') });

/** Opens a durable outbox and, given an agent, starts delivering whatever is open in it. */
export async function openOutbox(options: OutboxOptions = {}): Promise<Outbox> {
  const outbox = await wireOutbox(options, { keepsTrying: true });
  try {
    await outbox.start();
  } catch (error) {
    await outbox.close();
    throw error;
  }
  return outboxOver(outbox, options);
}

/** @internal */
export function outboxOver(outbox: InnerOutbox, given: OutboxOptions): Outbox {
  const { db = defaultDb() } = given;
  const folders = foldersOf(given.cwd, startsAgent(given));
  const warn = warnOnce(warnerOf(given));
  const keyOf = (key: unknown): string => String(check(keySchema, key, "key"));
  const readFile = (path: string, options: unknown = {}, memory?: InboxMemory): Promise<InboxFile> =>
    readInboxFile(path, check(inboxOptions, options, "options"), warn, { memory });
  const orderAll = (which: unknown, order: Order, options: unknown = {}): Promise<PromptRecord[]> => {
    const chosen = Array.isArray(which) ? which.map(keyOf) : check(filterSchema, which, "filter");
    const { dryRun = false } = check(orderOptions, options, "options");
    return recordsOf(orderMany(outbox, chosen, order, dryRun));
  };
  const answer = (key: unknown, verdict: Reply["verdict"], options: unknown = {}): Promise<PromptRecord> =>
    outbox.serve(async () => {
      const { id = null, by = currentUser() } = check(answerOptions, options, "options");
      return recordOf(await outbox.answer(keyOf(key), id, verdict, by));
    });
  const outer: Outbox = {
    send: (input) =>
      outbox.serve(async () => {
        const entry = parseEntry(input, warn);
        await outbox.add([{ entry, origin: "" }]);
        const record = recordOf(await outbox.read(entry.key));
        // An agent that would not start may start now. One that needs a login still needs it.
        if (record.cause === "start-failed") outbox.resume();
        return record;
      }),
    sendFile: (path, options) =>
      outbox.serve(async () => {
        const memory = InboxMemory.of(check(z.string(), path, "path"), db, given);
        const { keys, entries } = await readFile(path, options, memory);
        memory?.checkFor((await outbox.identity()).id);
        await outbox.add(entries);
        memory?.stored();
        const { stopped } = outbox;
        if (stopped?.type === "halted" && stopped.failure.cause === "start-failed") outbox.resume();
        return keys;
      }),
    previewFile: (path, options) =>
      outbox.serve(async () => {
        const { entries } = await readFile(check(z.string(), path, "path"), options);
        const previews: Preview[] = [];
        for await (const preview of previewsOf(outbox, entries, folders)) previews.push(preview);
        return previews;
      }),
    settled: (key, options) =>
      outbox.serve(async () => {
        const signal = options instanceof AbortSignal ? options : options?.signal;
        return recordOf(await outbox.settled(keyOf(key), signal));
      }),
    get: (key) =>
      outbox.serve(async () => {
        const view = await outbox.get(keyOf(key));
        return view && recordOf(view);
      }),
    list: (options = {}) =>
      outbox.serve(async () => {
        const { after, limit, ...filter } = check(listSchema, options, "filter");
        const start = after === undefined ? 0 : (await outbox.read(after)).prompt.position;
        return recordsOf(select(outbox, filter, true, start), limit);
      }),
    transcript: (key) => outbox.serve(async () => outbox.transcript(keyOf(key))),
    async *watch(key, options = {}) {
      yield* outbox.updates(keyOf(key), check(watchOptions, options, "options"));
    },
    stats: () => outbox.serve(() => outbox.stats()),
    groups: (filter = {}) =>
      outbox.serve(async () =>
        groupsOf(
          outbox,
          select(outbox, { ...check(filterSchema, filter, "filter"), only: "not-done" }, false),
        ),
      ),
    resolve: (key, resolution) =>
      outbox.serve(async () => {
        const view = await outbox.resolve(keyOf(key), check(z.enum(RESOLUTIONS), resolution, "resolution"));
        outbox.resume();
        return recordOf(view);
      }),
    approvals: () => outbox.serve(() => outbox.approvals()),
    approve: (key, options) => answer(key, "approve", options),
    deny: (key, options) => answer(key, "deny", options),
    cancel: (key) => outbox.serve(async () => recordOf(await outbox.cancel(keyOf(key)))),
    resolveAll: (which, resolution, options) =>
      outbox.serve(async () => {
        const records = await orderAll(which, check(z.enum(RESOLUTIONS), resolution, "resolution"), options);
        if (!options?.dryRun) outbox.resume();
        return records;
      }),
    cancelAll: (which, options) => outbox.serve(async () => orderAll(which, "cancel", options)),
    pause: () => outbox.serve(async () => pauseRecordOf(await outbox.pause())),
    resume: () => outbox.serve(async () => void (await outbox.tryNow())),
    prune: (options) =>
      outbox.serve(async () =>
        outbox.prune(parseDuration(check(pruneOptions, options, "options").olderThan)),
      ),
    backUp: (file) =>
      outbox.serve(async () => {
        const { backUp } = await import("../store/backups.js");
        await backUp(db, check(z.string().min(1), file, "file"), { clock: systemClock, warn });
      }),
    close: async (options) => {
      // As a listener, as in `process.on("SIGTERM", outbox.close)`, it is given things that are no options.
      const { timeout } = check(closeOptions, { timeout: options?.timeout }, "options");
      await outbox.close(timeout === undefined ? undefined : timeout * 1_000);
    },
  };
  inners.set(outer, outbox);
  return outer;
}

const inners = new WeakMap<Outbox, InnerOutbox>();

/** @internal */
export function innerOf(outbox: Outbox): InnerOutbox {
  const inner = inners.get(outbox);
  if (inner === undefined)
    throw new AcpRetryError("bad-input", "outbox: expected what `await openOutbox()` gives");
  return inner;
}

async function recordsOf(views: AsyncIterable<PromptView>, limit?: number): Promise<PromptRecord[]> {
  const records: PromptRecord[] = [];
  for await (const view of views) if (records.push(recordOf(view)) === limit) break;
  return records;
}

/** A field that every call carries would otherwise draw a warning each time. */
function warnOnce(warn: (message: string) => void): (message: string) => void {
  const given = new Set<string>();
  return (message) => {
    if (!given.has(message)) warn(message);
    given.add(message);
  };
}
