// The statements on prompts and conversations. Each method runs inside a read or a write of the file.

import type { Submission } from "../../core/admission.js";
import { isAsking } from "../../core/approvals.js";
import { MAX_TEXT } from "../../core/limits.js";
import type { Prompt } from "../../core/model.js";
import { statesIn } from "../../core/states.js";
import { Batch, type BatchWrites } from "../batch.js";
import {
  type ConversationColumns,
  conversationFrom,
  type ListedColumns,
  promptColumns,
  promptFrom,
  promptJson,
  sqlList,
  storedFrom,
} from "../rows.js";
import { LONGEST_TEXT_BYTES, PRUNE_BATCH, pruned, SHORT_BYTES, TEXT_CUT, UNDER_WAY } from "../rules.js";
import type { Added, Append, PromptWrite, Query, StoredPrompt } from "../store.js";
import type { SqliteFile } from "./sqlite-file.js";

/** How many new prompts are in memory at once. */
const ADD_BATCH = 1_000;
const BY_POSITION = ["contents", "texts", "timeline", "transcripts"];

/** For a prompt `p`. */
export const SHORT_CONTENT = `(SELECT blocks FROM contents
  WHERE position = p.position AND octet_length(blocks) <= ${SHORT_BYTES})`;

const STILL_UNDER_WAY = `SELECT position FROM prompts WHERE position = ? AND state IN ${sqlList(UNDER_WAY)}`;
const FIRST_QUEUED = `SELECT position FROM prompts INDEXED BY prompts_by_conversation
  WHERE conversation_id = ? AND position >= ? AND state = 'queued' ORDER BY position LIMIT 1`;
const SAVE_CONVERSATION = `UPDATE conversations
  SET head = ?, priority = coalesce((SELECT priority FROM prompts WHERE position = ?), 0),
    queued_from = ?, paused_by = ?, version = ?, body = ?
  WHERE id = ?`;
const ADVANCE_CONVERSATION = `UPDATE conversations SET head = ?, priority = ?, paused_by = ?, body = ?, version = version + 1
  WHERE id = ? AND owner = ? AND version = ?`;
const IS_HEAD_OF_ONE = "p.position = (SELECT head FROM conversations WHERE id = :conversationId)";

/** Where a conversation stands. */
export interface Place {
  readonly head: number | null;
  readonly queued_from: number;
  readonly owner: number | null;
  readonly version: number;
}

export class PromptTables {
  constructor(private readonly sql: SqliteFile["sql"]) {}

  add(submissions: Iterable<Submission>, now: number): Added {
    const { sql } = this;
    let position = this.lastPosition();
    const batch = new Batch(
      {
        prompt: (key) => {
          const body = sql("SELECT body FROM prompts WHERE key = ?").pluck().get(key);
          return body === undefined ? null : promptFrom(body as string);
        },
        conversation: (id) => {
          const row = sql("SELECT body AS conversation, paused_by FROM conversations WHERE id = ?").get(id);
          return row === undefined ? null : conversationFrom(row as ConversationColumns);
        },
        hasOtherSpelling: ({ normal, written }) =>
          sql("SELECT 1 FROM spellings WHERE normal = ? AND written <> ?").get(normal, written) !== undefined,
        nextPosition: () => ++position,
      },
      now,
    );
    for (const submission of submissions) {
      batch.admit(submission);
      if (batch.writes.prompts.size === ADD_BATCH) this.insert(batch.takeWrites());
    }
    this.insert(batch.takeWrites());
    return batch.added;
  }

  lastPosition(): number {
    return this.sql("SELECT coalesce(max(position), 0) FROM prompts").pluck().get() as number;
  }

  private insert({ prompts, conversations, spellings }: BatchWrites): void {
    const { sql } = this;
    const insertPrompt = sql(`INSERT INTO prompts
      (position, key, conversation_id, state, due_at, updated_at, settled_at, cause, body, created_at, priority, run_at)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`);
    const insertContent = sql("INSERT INTO contents (position, blocks) VALUES (?, ?)");
    for (const { prompt, content, replaces } of prompts.values()) {
      const { position, key, conversationId, updatedAt, priority, runAt } = prompt;
      if (replaces) this.erase(position, ["prompts", ...BY_POSITION]);
      insertPrompt.run(position, key, conversationId, ...promptColumns(prompt), updatedAt, priority, runAt);
      insertContent.run(position, JSON.stringify(content));
    }
    for (const [id, { conversation, from, isChanged }] of conversations) {
      const known = this.place(id);
      if (known === undefined)
        sql("INSERT INTO conversations (id, queued_from, body) VALUES (?, 0, '')").run(id);
      const place = known ?? { head: null, queued_from: from, owner: null, version: 0 };
      const version = place.version + Number(isChanged);
      const queuedFrom = Math.min(place.queued_from, from);
      this.saveConversation(
        { conversation, prompts: [], pausedAt: place.head },
        { ...place, queued_from: queuedFrom, version },
      );
    }
    for (const spelling of spellings) sql("INSERT OR IGNORE INTO spellings VALUES (?, ?)").run(spelling);
  }

  place(id: string): Place | undefined {
    return this.sql("SELECT head, queued_from, owner, version FROM conversations WHERE id = ?").get(id) as
      | Place
      | undefined;
  }

  /** False, with nothing written, unless the worker owns the conversation at that version. */
  appendIfOwned(worker: number, append: Append): boolean {
    const { conversation, version, prompts, pausedAt } = append;
    const head = prompts.findLast(({ prompt }) => UNDER_WAY.includes(prompt.state))?.prompt;
    if (head === undefined || prompts.some(({ prompt }) => prompt.state === "queued")) {
      const place = this.place(conversation.id);
      if (place?.owner !== worker || place.version !== version) return false;
      this.append(append, place);
      return true;
    }
    // Most appends name the head themselves. Then nothing has to be read, and one statement checks and writes.
    const pausedBy = head.position === pausedAt ? (conversation.pausedBy ?? 0) : 0;
    const { changes } = this.sql(ADVANCE_CONVERSATION).run(
      head.position,
      head.priority,
      pausedBy,
      JSON.stringify(conversation),
      conversation.id,
      worker,
      version,
    );
    if (changes === 0) return false;
    for (const write of prompts) this.savePrompt(write, version);
    return true;
  }

  append(append: Append, place: Place): void {
    for (const write of append.prompts) this.savePrompt(write, place.version);
    this.saveConversation(append, { ...place, version: place.version + 1 });
  }

  private savePrompt({ prompt, events, transcript, text }: PromptWrite, version: number): void {
    const { sql } = this;
    const { position } = prompt;
    sql(`UPDATE prompts SET state = ?, due_at = ?, updated_at = ?, settled_at = ?, cause = ?, body = ?, asking = ?
      WHERE position = ?`).run(...promptColumns(prompt), Number(isAsking(prompt)), position);
    if (prompt.cost !== null)
      sql(`UPDATE prompts SET cost = :amount, currency = :currency
        WHERE position = :position AND cost IS NOT :amount`).run({ ...prompt.cost, position });
    for (const entry of transcript ?? [])
      sql("INSERT INTO transcripts (position, entry) VALUES (?, ?)").run(position, JSON.stringify(entry));
    // The conversation's version only ever rises, so it can number the rows.
    if (events.length > 0)
      sql("INSERT INTO timeline VALUES (?, ?, ?)").run(position, version, JSON.stringify(events));
    if (text === undefined) return;
    if ("whole" in text) sql("DELETE FROM texts WHERE position = ?").run(position);
    const piece = "whole" in text ? text.whole : text.more;
    if (piece !== null) sql("INSERT INTO texts (position, piece) VALUES (?, ?)").run(position, piece);
  }

  /** Finds the head anew. The prompts have been written. */
  private saveConversation({ conversation, prompts, pausedAt }: Omit<Append, "version">, place: Place): void {
    const { sql } = this;
    let head: number | undefined;
    let queuedFrom = place.queued_from;
    for (const { prompt } of prompts) {
      if (UNDER_WAY.includes(prompt.state)) head = prompt.position;
      if (prompt.state === "queued") queuedFrom = Math.min(queuedFrom, prompt.position);
    }
    head ??= sql(STILL_UNDER_WAY).pluck().get(place.head) as number | undefined;
    if (head === undefined) {
      head = sql(FIRST_QUEUED).pluck().get(conversation.id, queuedFrom) as number | undefined;
      queuedFrom = head ?? queuedFrom;
    }
    const pausedBy = head === pausedAt ? (conversation.pausedBy ?? 0) : 0;
    const body = JSON.stringify(conversation);
    sql(SAVE_CONVERSATION).run(
      head ?? null,
      head ?? null,
      queuedFrom,
      pausedBy,
      place.version,
      body,
      conversation.id,
    );
  }

  /** Gives how many it pruned, and the position from which to go on, if any. */
  pruneSome(before: number, after: number): { count: number; last: number | undefined } {
    const { sql } = this;
    const bodies = sql(`SELECT body FROM prompts WHERE position > ? AND NOT pruned AND settled_at <= ?
      ORDER BY position LIMIT ${PRUNE_BATCH}`);
    const prompts: Prompt[] = (bodies.pluck().all(after, before) as string[]).map(promptFrom);
    for (const prompt of prompts) {
      const { position, conversationId } = prompt;
      sql("UPDATE prompts SET pruned = 1, body = ? WHERE position = ?").run(
        promptJson(pruned(prompt)),
        position,
      );
      sql("UPDATE conversations SET version = version + 1 WHERE id = ?").run(conversationId);
      this.erase(position, BY_POSITION);
    }
    return { count: prompts.length, last: prompts[PRUNE_BATCH - 1]?.position };
  }

  private erase(position: number, tables: readonly string[]): void {
    for (const table of tables) this.sql(`DELETE FROM ${table} WHERE position = ?`).run(position);
  }

  list(
    { keys, positions, conversationId, states, only, after = 0, texts, contents }: Query,
    limit: number,
  ): StoredPrompt[] {
    const conditions = [
      // The plus keeps the planner from walking through all positions for the sake of their order.
      keys ? "p.key IN (SELECT value FROM json_each(:keys)) AND +p.position > :after" : "p.position > :after",
      positions && "p.position IN (SELECT value FROM json_each(:positions))",
      conversationId !== undefined && "p.conversation_id = :conversationId",
      states && `p.state IN ${sqlList(states)}`,
      // Word for word the condition of an index.
      states?.includes("completed") === false && "p.state <> 'completed'",
      only === "heads" && (conversationId === undefined ? "p.position = c.head" : IS_HEAD_OF_ONE),
      only === "not-done" && "(p.state <> 'completed' OR p.cause = 'all-denied')",
      only === "asking" && "p.asking = 1",
      only === "scheduled" && "p.run_at <> 0",
      only === "at-rest" && "(p.settled_at IS NOT NULL OR c.paused_by > 0)",
    ];
    // With a bare parameter as its limit, SQLite would compile the statement anew each time that it is run.
    const statement = this.sql(`SELECT p.position, p.body AS prompt, c.body AS conversation,
        c.paused_by, c.owner, c.version, c.head,
        (SELECT body FROM prompts WHERE position = c.head AND state IN ${sqlList(statesIn("held"))}) AS held,
        (SELECT value FROM settings WHERE name = 'halt') AS halt,
        ${contents ? SHORT_CONTENT : "NULL"} AS content,
        ${texts ? "(SELECT sum(octet_length(piece)) FROM texts WHERE position = p.position)" : "NULL"} AS text_bytes
      FROM prompts p CROSS JOIN conversations c ON c.id = p.conversation_id
      WHERE ${conditions.filter(Boolean).join(" AND ")} ORDER BY ${keys ? "+" : ""}p.position LIMIT +:limit`);
    const rows = statement.all({
      keys: JSON.stringify(keys ?? []),
      positions: JSON.stringify(positions ?? []),
      conversationId,
      after,
      limit,
    });
    return (rows as (ListedColumns & { position: number })[]).map((row) =>
      storedFrom(row, (row.text_bytes ?? Infinity) <= SHORT_BYTES ? this.text(row.position) : null),
    );
  }

  text(position: number): string | null {
    const pieces = this.sql(`SELECT iif(octet_length(piece) <= ${LONGEST_TEXT_BYTES}, piece,
      substr(piece, 1, ${MAX_TEXT}) || ?) FROM texts WHERE position = ? ORDER BY number`);
    const found = pieces.pluck().all(TEXT_CUT, position);
    return found.length === 0 ? null : found.join("");
  }
}
