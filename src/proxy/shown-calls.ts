import type { Fields } from "../core/fields.js";
import { hasResult, type ToolCall } from "../core/journal.js";
import type { Editor } from "./editor.js";

/** The tool calls of one prompt that the editor shows as running. A dead agent would leave them so for good. */
export class ShownCalls {
  private readonly open = new Map<string, { readonly sessionId: string; readonly toolCallId: string }>();
  /** An update after the end, which need not repeat the status, does not open a call again. */
  private readonly ended = new Set<string>();

  /** Takes in an update, or the tool call of a permission request. `sessionId` may be a sub-agent's. */
  note(sessionId: string, { toolCallId, status }: Fields): void {
    if (typeof toolCallId !== "string") return;
    const name = JSON.stringify([sessionId, toolCallId]);
    if (hasResult(status) || status === "cancelled") {
      this.open.delete(name);
      this.ended.add(name);
    } else if (typeof status === "string" || !this.ended.has(name)) {
      this.open.set(name, { sessionId, toolCallId });
    }
  }

  /** A command may have finished after its agent died. Only then is it shown as completed. */
  endAll(editor: Editor, journal: readonly ToolCall[]): void {
    for (const { sessionId, toolCallId } of this.open.values()) {
      const call = journal.findLast(({ id }) => id === toolCallId);
      const status = call?.witnessed === "ended" ? call.status : "failed";
      editor.update(sessionId, { sessionUpdate: "tool_call_update", toolCallId, status });
    }
    this.open.clear();
  }
}
