// Shows the calls that wait for a person, and asks about them in a terminal.
import { createInterface, type Interface } from "node:readline";
import { currentUser } from "../api/environment.js";
import { hasTimeLeft, type WaitingApproval } from "../core/approvals.js";
import { messageOf } from "../core/errors.js";
import type { Outbox } from "../delivery/outbox.js";
import { commandFor } from "./explain.js";
import type { Progress } from "./progress.js";
import { indent, log, oneLine, warn } from "./terminal.js";

const LOOK_MS = 500;
/** A line that comes sooner after a question was typed before it, and so is no answer to it. */
const READING_MS = 500;

/** Each line of the agent's is marked, so that none can pass for ours. */
export function describeCall({ kind, title, input, cwd }: WaitingApproval): string {
  const text = kind === "execute" || title === input ? input : `${oneLine(title)}\n${input}`;
  return `${text.replace(/^/gm, "  | ")}${cwd === null ? "" : `\n  In ${oneLine(cwd)}`}`;
}

export function describeApproval(approval: WaitingApproval, db: string): string {
  const { key, id, why, deadline } = approval;
  const next = hasTimeLeft(approval, Date.now())
    ? [
        `It has not run. With no answer by ${deadline}, the prompt is held.`,
        `Next: ${commandFor("approve", key, db, `--id ${id}`)}`,
        `  or: ${commandFor("deny", key, db, `--id ${id}`)}`,
      ]
    : [`It has not run. The time for an answer was over at ${deadline}.`];
  return `${key} is waiting for approval, as ${oneLine(why)}:\n${describeCall(approval)}\n${indent(next.join("\n"))}`;
}

/** Tells of each waiting call on stderr. With `canAsk` it shows one at a time, and reads the answer from stdin. */
export class ApprovalPrompter {
  private readonly told = new Set<string>();
  private question: { readonly approval: WaitingApproval; isRead: boolean } | null = null;
  private lines: Interface | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly outbox: Outbox,
    private readonly db: string,
    private readonly progress: Progress,
    private canAsk: boolean,
  ) {}

  /** Looks now, and goes on looking for as long as a call waits, since another process may answer it. */
  look(): void {
    clearTimeout(this.timer);
    if (this.isStopped) return;
    this.outbox
      .serve(() => this.outbox.approvals())
      .then(
        (waiting) => this.show(waiting),
        (error) =>
          this.isStopped || warn(`cannot list the calls that wait for approval: ${messageOf(error)}`),
      );
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
    this.lines?.close();
  }

  private show(waiting: readonly WaitingApproval[]): void {
    if (this.isStopped) return;
    const asked = this.question?.approval;
    if (asked !== undefined && !waiting.some(({ id }) => id === asked.id)) {
      log(`\n${asked.key} no longer waits for this answer.`);
      this.endQuestion();
    }
    for (const approval of waiting) {
      if (this.told.has(approval.id) || this.question !== null) continue;
      this.told.add(approval.id);
      if (this.canAsk) this.progress.stop();
      log(`\n${describeApproval(approval, this.db)}`);
      if (this.canAsk) this.ask(approval);
    }
    clearTimeout(this.timer);
    if (this.question !== null) this.timer = setTimeout(() => this.look(), LOOK_MS);
  }

  private ask(approval: WaitingApproval): void {
    const question = { approval, isRead: false };
    this.question = question;
    // Timers fire before reads. If this process was held up, what was typed ahead must still be read first.
    setTimeout(() => setImmediate(() => Object.assign(question, { isRead: true })), READING_MS).unref();
    // The terminal keeps its own line editing, so that Ctrl-C stays a signal.
    this.lines ??= createInterface({ input: process.stdin, terminal: false })
      .on("line", (line) => void this.take(line))
      .on("close", () => {
        this.canAsk = false;
        this.question = null;
        this.look();
      });
    process.stderr.write("Approve it? [y/n] ");
  }

  private async take(line: string): Promise<void> {
    const { question } = this;
    if (question === null) return;
    const verdict = /^\s*y(?:es)?\s*$/i.test(line) ? "approve" : /^\s*no?\s*$/i.test(line) ? "deny" : null;
    if (verdict === null || !question.isRead) {
      process.stderr.write("Approve it? Type y or n: ");
      return;
    }
    const { key, id } = question.approval;
    this.endQuestion();
    await this.outbox
      .serve(() => this.outbox.answer(key, id, verdict, `${currentUser()}, in the terminal`))
      .catch((error) => warn(messageOf(error)));
    this.look();
  }

  private endQuestion(): void {
    this.question = null;
    this.progress.start();
  }
}
