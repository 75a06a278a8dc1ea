import { type Fields, fieldsOf } from "../acp/extension.js";
import { hasResult } from "../core/journal.js";

/** The tool calls of one turn that may be at work, as far as the agent has told of them. */
export class RunningTools {
  private readonly running = new Set<unknown>();
  /** By the line of their permission request. */
  private readonly waiting = new Map<number, unknown>();

  get any(): boolean {
    return this.running.size > 0;
  }

  update({ toolCallId, status }: Fields): void {
    if (hasResult(status)) this.running.delete(toolCallId);
    else this.running.add(toolCallId);
  }

  asked(line: number, params: unknown): void {
    const { toolCallId } = fieldsOf(fieldsOf(params).toolCall);
    this.running.delete(toolCallId);
    this.waiting.set(line, toolCallId);
  }

  answered(line: number, mayBeGranted: boolean): void {
    if (mayBeGranted) this.running.add(this.waiting.get(line));
    this.waiting.delete(line);
  }
}
