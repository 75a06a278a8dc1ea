import { resolve } from "node:path";
import { exitCodeIn, folderIn } from "../agents/signals.js";
import { fingerprint } from "../base/fingerprint.js";
import type { ActionRequest } from "../core/actions.js";
import type { Request } from "../core/agent-client.js";
import type { Call as RuledCall } from "../core/approvals.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { hasResult, isGenericTitle } from "../core/journal.js";
import type { Action, Likeness } from "../core/model.js";
import { createTerminalRequest, type ToolFields, writeRequest } from "./schemas.js";

/** Enough to know an action by. The guard goes by digests. */
const TITLE_LENGTH = 500;
/** Only with a folder that the shell does not expand. */
const LEADING_CD = /^\s*cd +('[^']+'|"[^"$`\\]+"|[\w./][\w./@+-]*) *&&\s*/;

interface Call extends ToolFields {
  readonly folder: string | undefined;
  readonly wasAsked: boolean;
  readonly hasFailed: boolean;
}

/** The tool calls of one turn. Each message about a call carries only the fields that changed. */
export class ToolCalls {
  private readonly calls = new Map<string, Call>();
  private made = 0;

  constructor(private readonly hidesExitCodes: boolean = false) {}

  /** An id for an action that has none of its own. */
  freshId(): string {
    return `acp-retry:${++this.made}`;
  }

  has(id: string | undefined): boolean {
    return id !== undefined && this.calls.has(id);
  }

  /** Takes in an update. Gives the call as now known, or null if the journal would learn nothing from it. */
  update(fields: ToolFields, raw: Fields): Action | null {
    const id = fields.toolCallId ?? this.freshId();
    const known = this.calls.get(id);
    const merged = merge(known, fields, isEmpty(fields.rawInput) ? known?.rawInput : fields.rawInput);
    const call = { ...merged, hasFailed: merged.hasFailed || (exitCodeIn(raw) ?? 0) !== 0 };
    // Its output can be large, and is never needed again.
    this.calls.set(id, hasResult(call.status) ? { ...call, content: diffsOf(call) } : call);
    const { kind = "other", status = "pending" } = call;
    const title = titleOf(call);
    // Some agents give a call's real input only after they have asked for it.
    const showsMore = call.wasAsked && call.rawInput !== known?.rawInput;
    const isNews =
      known === undefined ||
      showsMore ||
      known.hasFailed !== call.hasFailed ||
      known.status !== call.status ||
      known.kind !== call.kind ||
      titleOf(known) !== title;
    if (!isNews) return null;
    const isCommand = status === "completed" && kind === "execute";
    return {
      id,
      kind,
      title,
      status: status === "completed" && call.hasFailed ? "failed" : status,
      ...(showsMore && { likeness: likenessOf(call) }),
      ...(isCommand && this.hidesExitCodes && { unsure: true }),
    };
  }

  /** Takes in a permission request. It may repeat only part of the input, so it adds to what is known. */
  request(fields: ToolFields): Request {
    const id = fields.toolCallId ?? this.freshId();
    const known = this.calls.get(id);
    const [before, given] = [known?.rawInput, fields.rawInput];
    const addsTo = !hasResult(known?.status) && fieldsOf(before) === before && fieldsOf(given) === given;
    const rawInput = isEmpty(given) ? before : addsTo ? { ...fieldsOf(before), ...fieldsOf(given) } : given;
    this.calls.set(id, { ...merge(known, fields, rawInput), wasAsked: true });
    return this.asRequest(id);
  }

  /** The call as it is known by now. */
  asRequest(id: string): Request {
    return requestOf(id, this.calls.get(id) as Call);
  }

  /** The same with its whole title and input, for the user's rules. An edit may show only its diffs. */
  asCall(id: string): RuledCall {
    const call = this.calls.get(id) as Call;
    const { kind = "other", title = "", rawInput } = call;
    const diffs = diffsOf(call);
    return { kind, title, input: isEmpty(rawInput) ? (diffs.length > 0 ? diffs : undefined) : rawInput };
  }
}

function merge(known: Call | undefined, fields: ToolFields, rawInput: unknown): Call {
  const [first] = Array.isArray(fields.content) ? fields.content : [];
  return {
    title: fields.title ?? known?.title,
    kind: fields.kind ?? known?.kind,
    status: fields.status ?? known?.status,
    rawInput,
    content: fields.content ?? known?.content,
    folder: known?.folder ?? folderIn(String(fieldsOf(first?.content).text ?? "")),
    wasAsked: known?.wasAsked ?? false,
    hasFailed: known?.hasFailed ?? false,
  };
}

function isEmpty(input: unknown): boolean {
  return (
    input === undefined ||
    input === null ||
    input === "" ||
    (typeof input === "object" && Object.keys(input).length === 0)
  );
}

function requestOf(id: string, call: ToolFields & Partial<Call>): Request {
  return {
    id,
    kind: call.kind ?? "other",
    title: titleOf(call),
    signature: signatureOf(call),
    likeness: likenessOf(call),
  };
}

/** The action behind a file write or a terminal start. Undefined for any other request. */
export function actionOfService(method: unknown, params: unknown, tools: ToolCalls): Request | undefined {
  const write = method === "fs/write_text_file" ? writeRequest.safeParse(params).data : undefined;
  const run = method === "terminal/create" ? createTerminalRequest.safeParse(params).data : undefined;
  const call = write
    ? { kind: "edit", title: `write ${write.path}`, rawInput: write }
    : run && { kind: "execute", title: [run.command, ...(run.args ?? [])].join(" "), rawInput: run };
  const request = call && requestOf(tools.freshId(), call);
  const { env } = fieldsOf(params);
  if (request === undefined || run === undefined || isEmpty(env)) return request;
  // With other variables the same command may do something else, so it is similar and not equal.
  return {
    ...request,
    likeness: { ...request.likeness, exact: fingerprint([request.likeness?.exact, env]) },
  };
}

/** At the action boundary the input is whole, so it alone tells calls apart. Without one, the title has to. */
export function actionAtBoundary(request: ActionRequest): Request {
  const { toolCallId: id, kind, title, input } = request;
  const likeness = commandLikeness(request) ?? { exact: fingerprint([kind, isEmpty(input) ? title : input]) };
  return { id, kind, title: titleOf({ title, rawInput: input }), likeness };
}

/** `cd FOLDER && COMMAND` is the same action as that command in that folder. Null for any call but a command. */
function commandLikeness({ kind, input, cwdIsImplied }: ActionRequest): Likeness | null {
  const { command: line, cwd: start } = fieldsOf(input);
  if (kind !== "execute" || typeof line !== "string" || typeof start !== "string") return null;
  const [change = "", folder = "."] = LEADING_CD.exec(line) ?? [];
  const command = line.slice(change.length);
  const cwd = resolve(start, folder.replace(/^["']|["']$/g, ""));
  return {
    exact: fingerprint([kind, { ...fieldsOf(input), command, cwd }]),
    outline: fingerprint([kind, command]),
    ...(cwdIsImplied && change === "" && { isLoose: true }),
  };
}

/** Signatures are stored, so this can never change. A model words a description anew each time, so that is left out. */
function signatureOf(call: ToolFields): string {
  const { kind = "other", title, rawInput } = call;
  const { description: _, justification: __, ...input } = fieldsOf(rawInput);
  if (Object.keys(input).length > 0) return fingerprint([kind, input]);
  if (rawInput !== undefined && rawInput !== null && fieldsOf(rawInput) !== rawInput)
    return fingerprint([kind, rawInput]);
  return fingerprint([kind, title, diffsOf(call)]);
}

function likenessOf(call: ToolFields & Partial<Call>): Likeness {
  const { kind = "other", title = "", rawInput, folder } = call;
  const { description: _, justification: __, ...input } = fieldsOf(rawInput);
  const diffs = diffsOf(call);
  if (kind !== "execute") {
    // For any tool but a shell, the title names the tool, and a description may be the very thing that it writes.
    const outline = fingerprint([kind, title]);
    const isVague = isEmpty(rawInput) && diffs.length === 0;
    return isVague
      ? { outline, isLoose: true }
      : { outline, exact: fingerprint([kind, title, rawInput, diffs]) };
  }
  const hasInput = !isEmpty(fieldsOf(rawInput) === rawInput ? input : rawInput);
  const command = commandOf(rawInput) ?? (hasInput || isGenericTitle(title) ? undefined : title);
  const outline = fingerprint([kind, command ?? title]);
  if (!hasInput && command === undefined) return { outline, isLoose: true };
  return { outline, isLoose: command !== undefined, exact: fingerprint([signatureOf(call), folder]) };
}

function diffsOf({ content }: ToolFields): Extract<ToolFields["content"], unknown[]> {
  return Array.isArray(content) ? content.filter(({ type }) => type === "diff") : [];
}

function commandOf(rawInput: unknown): string | undefined {
  const { command, args } = fieldsOf(rawInput);
  if (typeof command !== "string" && !Array.isArray(command)) return undefined;
  return [command, Array.isArray(args) ? args : []]
    .flat()
    .filter((word) => typeof word !== "object")
    .join(" ");
}

/** Some agents title every command "bash", and only the input says what it was. */
function titleOf({ title = "a tool call", rawInput }: ToolFields): string {
  const command = commandOf(rawInput);
  const whole = command === undefined || title.includes(command) ? title : `${title}: ${command}`;
  return whole.length > TITLE_LENGTH ? `${whole.slice(0, TITLE_LENGTH)}…` : whole;
}
