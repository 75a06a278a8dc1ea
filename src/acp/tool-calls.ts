import { fingerprint } from "../base/fingerprint.js";
import type { Action } from "../core/model.js";
import { fieldsOf } from "./extension.js";
import { createTerminalRequest, type ToolFields, writeRequest } from "./schemas.js";

/** Enough to know an action by. The guard goes by its signature. */
const TITLE_LENGTH = 500;

/** The tool calls of one turn. Each message about a call carries only the fields that changed. */
export class ToolCalls {
  private readonly calls = new Map<string, ToolFields>();
  private made = 0;

  /** An id for an action that has none of its own. */
  freshId(): string {
    return `acp-retry:${++this.made}`;
  }

  /** Gives the call as now known, and whether the journal would learn anything from it. */
  merge(fields: ToolFields): { action: Action; signature: () => string; isNews: boolean } {
    const id = fields.toolCallId ?? this.freshId();
    const known = this.calls.get(id);
    const call: ToolFields = {
      title: fields.title ?? known?.title,
      kind: fields.kind ?? known?.kind,
      status: fields.status ?? known?.status,
      rawInput: fields.rawInput ?? known?.rawInput,
      content: fields.content ?? known?.content,
    };
    this.calls.set(id, call);
    const action = { id, kind: call.kind ?? "other", title: titleOf(call), status: call.status ?? "pending" };
    const isNews =
      known === undefined ||
      known.status !== call.status ||
      known.kind !== call.kind ||
      titleOf(known) !== action.title;
    return { action, signature: () => signatureOf(call), isNews };
  }
}

/** The action behind a file write or a terminal start. Undefined for any other request. */
export function actionOfService(
  method: unknown,
  params: unknown,
  tools: ToolCalls,
): Omit<Action, "status"> | undefined {
  const write = method === "fs/write_text_file" ? writeRequest.safeParse(params).data : undefined;
  const run = method === "terminal/create" ? createTerminalRequest.safeParse(params).data : undefined;
  const call = write
    ? { kind: "edit", title: `write ${write.path}`, rawInput: write }
    : run && { kind: "execute", title: [run.command, ...(run.args ?? [])].join(" "), rawInput: run };
  return (
    call && { id: tools.freshId(), kind: call.kind, title: shorten(call.title), signature: signatureOf(call) }
  );
}

/** Equal for equal actions. A model words a description anew each time, so that is left out. */
function signatureOf({ kind = "other", title, rawInput, content }: ToolFields): string {
  const { description: _, justification: __, ...input } = fieldsOf(rawInput);
  if (Object.keys(input).length > 0) return fingerprint([kind, input]);
  if (rawInput !== undefined && rawInput !== null && fieldsOf(rawInput) !== rawInput)
    return fingerprint([kind, rawInput]);
  const diffs = Array.isArray(content) ? content.filter(({ type }) => type === "diff") : [];
  return fingerprint([kind, title, diffs]);
}

function shorten(title: string): string {
  return title.length > TITLE_LENGTH ? `${title.slice(0, TITLE_LENGTH)}…` : title;
}

/** Some agents title every command "bash", and only the input says what it was. */
function titleOf({ title = "a tool call", rawInput }: ToolFields): string {
  const given = (rawInput as { command?: unknown } | null | undefined)?.command;
  const command = Array.isArray(given) ? given.filter((word) => typeof word !== "object").join(" ") : given;
  return shorten(typeof command === "string" && !title.includes(command) ? `${title}: ${command}` : title);
}
