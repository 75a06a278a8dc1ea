// The action journal: what a turn asked for, was granted and reported, read back as one entry for each tool call.
import type { ActionResult } from "./actions.js";
import { MAX_OUTPUT } from "./limits.js";
import type { Action, Attempt, Likeness, Prompt, TimelineEvent } from "./model.js";

/** One thing that a turn did or may have done, put together from its lines in the journal. */
export interface ToolCall {
  readonly attempt: number;
  readonly id: string;
  readonly signature: string | null;
  readonly likeness?: Likeness | undefined;
  readonly kind: string;
  readonly title: string;
  readonly seenAt: number;
  readonly grantedAt: number | null;
  readonly status: Action["status"];
  readonly unsure?: boolean | undefined;
  readonly always?: boolean | undefined;
  /** It stays, whatever the agent reports of the call afterwards. */
  readonly deniedBy?: Action["deniedBy"];
  readonly answerLength?: number | undefined;
  /**
   * What the action boundary knows of it. `started`: we let it run, and have no result. `ended`: `status` is its
   * true result. `refused`: it did not run. `covered`: it acts only through other calls.
   */
  readonly witnessed?: "started" | "ended" | "refused" | "covered" | undefined;
  /** The digest of its whole input, as the boundary saw it. */
  readonly input?: string | undefined;
  /** For a command at the boundary, the digest of its text without its folder. */
  readonly command?: string | undefined;
  readonly result?: Pick<Action, "exitCode" | "output"> | undefined;
}

type Line = Extract<TimelineEvent, { type: "action" }>;

/** Tool kinds that only look. `fetch` is not one, as a request can change a server, nor is `think`, which can be a sub-agent. */
const READING_KINDS: ReadonlySet<string> = new Set(["read", "search"]);

const GENERIC_TITLE =
  /^(?:bash|sh|shell|terminal|exec(?:ute)?|run|command|run[ _](?:shell[ _])?command|tool call)?$/i;

/** Whether a title names the tool, and not the command. */
export function isGenericTitle(title: string): boolean {
  return GENERIC_TITLE.test(title);
}

export function isRead(kind: string): boolean {
  return READING_KINDS.has(kind);
}

/** Whether a tool call with this status has ended, well or badly. */
export function hasResult(status: unknown): boolean {
  return status === "completed" || status === "failed";
}

/** We have not let it run. One that waits for a person may yet be let. */
export function isRefusal(status: Action["status"] | undefined): boolean {
  return status === "denied" || status === "withdrawn" || status === "waiting";
}

export function toolCallsIn(timeline: readonly TimelineEvent[]): ToolCall[] {
  const toolCalls: ToolCall[] = [];
  const latest = new Map<string, number>();
  let attempt = 0;
  for (const event of timeline) {
    if (event.type === "attempt") attempt = event.number;
    if (event.type !== "action") continue;
    const id = `${attempt}:${event.id}`;
    const last = toolCalls[latest.get(id) ?? -1];
    const known = last !== undefined && isAnother(last, event) ? undefined : last;
    if (known === undefined) latest.set(id, toolCalls.length);
    const { kind, title, at: seenAt } = event;
    const call = known ?? {
      attempt,
      id: event.id,
      signature: null,
      kind,
      title,
      seenAt,
      grantedAt: null,
      status: "pending",
    };
    const taken = event.boundary === undefined ? withReport(call, event) : withBoundary(call, event);
    const { deniedBy, answerLength } = event;
    toolCalls[latest.get(id) as number] = deniedBy ? { ...taken, deniedBy, answerLength } : taken;
  }
  return toolCalls;
}

/** An agent may ask for several things under one id. A ledger asks again for the same thing. */
function isAnother(known: ToolCall, line: Line): boolean {
  if (line.deniedBy && known.deniedBy && line.deniedBy !== known.deniedBy) return true;
  if (line.boundary === "asked") {
    if (known.status === "waiting" && known.input === line.likeness?.exact) return false;
    const isAskedAgain = known.witnessed === "started" && known.input === line.likeness?.exact;
    return known.input !== undefined && !(isAskedAgain && line.status === "in_progress");
  }
  if ((line.status !== "granted" && line.status !== "waiting") || known.grantedAt === null) return false;
  return known.signature !== (line.signature ?? null) || known.status === "completed";
}

function withReport(known: ToolCall, line: Line): ToolCall {
  // A call's input can come between its request and our answer, whose line then shows less than is known.
  const showsLess =
    known.grantedAt === null && known.likeness?.exact !== undefined && line.likeness?.exact === undefined;
  const call = {
    ...known,
    signature: line.signature ?? known.signature,
    grantedAt: line.status === "granted" ? line.at : known.grantedAt,
    ...(line.likeness && !showsLess && { likeness: line.likeness }),
    ...(line.always && { always: true }),
  };
  // The boundary's account is the better one. But it is asked before permission is, and a denial stops the call.
  if (known.input !== undefined) {
    const neverRan = known.witnessed === "started" && call.grantedAt === null && isRefusal(line.status);
    const endsWait = known.status === "waiting" && isRefusal(line.status);
    if (neverRan || endsWait) return { ...call, witnessed: "refused", status: line.status };
    // A request that we withdrew over a dead link is asked again by its ledger.
    const runsNow = known.witnessed === "refused" && line.status === "granted";
    return runsNow ? { ...call, witnessed: "started", status: "in_progress" } : call;
  }
  // An agent reports a denied call as failed, and the denial is the better account of it.
  const isDenied = isRefusal(known.status) && line.status === "failed";
  // Some agents call it running while it waits for a person.
  const stillWaits =
    known.status === "waiting" && (line.status === "pending" || line.status === "in_progress");
  const status = isDenied || stillWaits ? known.status : line.status;
  return { ...call, kind: line.kind, title: line.title, status, ...(line.unsure && { unsure: true }) };
}

function withBoundary(
  known: ToolCall,
  { boundary, kind, title, status, likeness, exitCode, output }: Line,
): ToolCall {
  if (boundary === "covered") return { ...known, witnessed: known.witnessed ?? "covered" };
  if (boundary === "asked") {
    const witnessed = isRefusal(status) ? "refused" : "started";
    const digests = { input: likeness?.exact, ...(likeness?.outline && { command: likeness.outline }) };
    return { ...known, kind, title, status, witnessed, ...digests, unsure: false };
  }
  // A result with no request before it is no record of the action, and the first result is the one that counts.
  if (known.witnessed !== "started") return known;
  const result = { ...(exitCode !== undefined && { exitCode }), ...(output !== undefined && { output }) };
  if (status === "in_progress") return { ...known, result };
  return { ...known, status, witnessed: isRefusal(status) ? "refused" : "ended", result };
}

/** The journal's line for a result. A shell gives 128 plus the signal for a command that was killed midway. */
export function resultLine(call: Pick<Action, "id" | "kind" | "title">, result: ActionResult): Action {
  const { status, exitCode, output } = result;
  const wasKilled = status === "failed" && exitCode !== undefined && exitCode > 128 && exitCode < 160;
  return {
    id: call.id,
    kind: call.kind,
    title: call.title,
    status: wasKilled ? "in_progress" : status === "not-run" ? "withdrawn" : status,
    boundary: "result",
    ...(exitCode !== undefined && { exitCode }),
    ...(output !== undefined && { output: output.slice(-MAX_OUTPUT) }),
  };
}

/** A failed command may have acted before it failed, so only a read or a refusal is ruled out. */
export function mayHaveActed({ kind, status, grantedAt, witnessed }: ToolCall): boolean {
  if (witnessed === "started" || witnessed === "ended") return true;
  if (witnessed === "refused" || isRead(kind)) return false;
  return grantedAt !== null || !isRefusal(status);
}

/** Whether a resend could repeat something. The user has answered for the attempts before their own last resend. */
export function mayHaveHadEffect({ attempts, unguarded }: Prompt, toolCalls: readonly ToolCall[]): boolean {
  return (
    attempts.slice(unguarded).some(({ unattributed }) => unattributed) ||
    toolCalls.some((call) => call.attempt > unguarded && call.witnessed !== "covered" && mayHaveActed(call))
  );
}

/** Why the attempt's actions are not all known, or null if it was witnessed and each one has its result. */
export function doubtAbout(
  { witness, unattributed }: Attempt,
  toolCalls: readonly ToolCall[],
): string | null {
  if (witness === undefined) return "the agent does not report its actions";
  if (witness.state === "off") return `the turn was not witnessed: ${witness.reason}`;
  if (witness.state === "unproven")
    return "the turn was not witnessed: the agent's hooks never showed themselves";
  if (unattributed) return "a request came from a session that may or may not be this turn's";
  const unrecorded = toolCalls.find((call) => call.witnessed === undefined && mayHaveActed(call));
  if (unrecorded !== undefined)
    return `the turn was not witnessed: "${unrecorded.title}" has no record of its start`;
  const [open, ...others] = toolCalls.filter(({ witnessed }) => witnessed === "started");
  if (open === undefined) return null;
  return `the result of "${open.title}" is not known${others.length > 0 ? `, nor those of ${others.length} more` : ""}`;
}
