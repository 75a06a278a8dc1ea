import type { Prompt, TimelineEvent } from "../../core/model.js";
import { phaseOf } from "../../core/states.js";
import type { LocalRow } from "../tables.js";
import { conversationColumns, promptColumns } from "./rows.js";
import type { Statements } from "./statements.js";

/** Far more than a run has in flight. Past it the cache starts again. */
const ROWS_KEPT = 2_048;

/**
 * The rows that writes are at work on. A turn changes its prompt and its conversation several times, often within
 * one transaction, and this writes each once. Only a write may take a row from here, as only a write holds the lock.
 */
export class RowCache {
  readonly prompts = new Map<string, Prompt>();
  readonly conversations = new Map<string, LocalRow>();
  readonly texts = new Map<number, string | null>();
  private readonly unsavedPrompts = new Map<string, Prompt>();
  private readonly unsavedConversations = new Map<string, LocalRow>();
  private readonly unsavedTexts = new Map<number, string | null>();
  private readonly unsavedEvents = new Map<number, TimelineEvent[]>();

  constructor(private readonly sql: Statements) {}

  /** Takes note of a prompt as it is stored. */
  learn(prompt: Prompt): void {
    if (phaseOf(prompt.state) === "final" || this.prompts.size >= ROWS_KEPT) return;
    this.prompts.set(prompt.key, prompt);
    if (prompt.attempts.length === 0) this.texts.set(prompt.position, null);
  }

  setPrompt(prompt: Prompt): void {
    this.prompts.set(prompt.key, prompt);
    this.unsavedPrompts.set(prompt.key, prompt);
  }

  setConversation(row: LocalRow): void {
    this.conversations.set(row.conversation.id, row);
    this.unsavedConversations.set(row.conversation.id, row);
  }

  setText(position: number, text: string | null): void {
    this.texts.set(position, text);
    this.unsavedTexts.set(position, text);
  }

  addEvent(position: number, event: TimelineEvent): void {
    const events = this.unsavedEvents.get(position);
    if (events === undefined) this.unsavedEvents.set(position, [event]);
    else events.push(event);
  }

  savePrompts(): void {
    for (const prompt of this.unsavedPrompts.values()) {
      const { state, pruned, updated_at, body, position } = promptColumns(prompt);
      this.sql("UPDATE prompts SET state = ?, pruned = ?, updated_at = ?, body = ? WHERE position = ?").run(
        state,
        pruned,
        updated_at,
        body,
        position,
      );
      if (phaseOf(state) === "final") this.prompts.delete(prompt.key);
    }
    this.unsavedPrompts.clear();
  }

  save(): void {
    this.savePrompts();
    for (const row of this.unsavedConversations.values()) this.saveConversation(row);
    for (const [position, text] of this.unsavedTexts) {
      if (text === null) this.sql("DELETE FROM answers WHERE position = ?").run(position);
      else this.sql("INSERT OR REPLACE INTO answers VALUES (?, ?)").run(position, text);
      // An answer can be large.
      this.texts.delete(position);
    }
    for (const [position, events] of this.unsavedEvents) {
      this.sql(
        "INSERT INTO timeline VALUES (?, (SELECT coalesce(max(number), 0) + 1 FROM timeline WHERE position = ?), ?)",
      ).run(position, position, JSON.stringify(events));
    }
    this.forgetUnsaved();
    if (Math.max(this.prompts.size, this.conversations.size, this.texts.size) >= ROWS_KEPT) this.forget();
  }

  /** The owner seldom changes, and a statement that leaves it alone spares its index. */
  private saveConversation(row: LocalRow): void {
    const columns = conversationColumns(row);
    const { head, head_key, head_held, due_at, queued_from, parked_by, epoch, body, id, owner } = columns;
    const { changes } = this.sql(
      `UPDATE conversations SET head = ?, head_key = ?, head_held = ?, due_at = ?, queued_from = ?, parked_by = ?,
         epoch = ?, body = ? WHERE id = ? AND owner IS ?`,
    ).run(head, head_key, head_held, due_at, queued_from, parked_by, epoch, body, id, owner);
    if (changes === 0)
      this.sql("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)").run(
        Object.values(columns),
      );
  }

  /** For a rollback, and for when another connection has written. */
  forget(): void {
    for (const rows of [this.prompts, this.conversations, this.texts]) rows.clear();
    this.forgetUnsaved();
  }

  private forgetUnsaved(): void {
    for (const rows of [
      this.unsavedPrompts,
      this.unsavedConversations,
      this.unsavedTexts,
      this.unsavedEvents,
    ]) {
      if (rows.size > 0) rows.clear();
    }
  }
}
