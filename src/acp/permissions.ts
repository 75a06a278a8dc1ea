import type { RequestPermissionRequest, RequestPermissionResponse } from "@agentclientprotocol/sdk";
import { anySignal } from "../base/any-signal.js";
import type { Request, RequestGate } from "../core/agent-client.js";
import type { Call, Vetting } from "../core/approvals.js";
import { messageOf } from "../core/errors.js";
import { fieldsOf } from "../core/fields.js";
import { isRead } from "../core/journal.js";
import type { ClientOptions, PermissionHandler } from "./client-options.js";
import type { PermissionAsk } from "./schemas.js";

type Option = PermissionAsk["options"][number];

/** `option` is what we select, if any. `unwanted` is why a denial was not the user's choice. */
interface Ruling {
  readonly option: Option | undefined;
  readonly unwanted: string | null;
}

export interface PermissionCase {
  readonly ask: PermissionAsk;
  readonly params: unknown;
  readonly turn: RequestGate;
  readonly action: Request;
  readonly call: Call;
  readonly withdrawn: AbortSignal;
}

export const CANCELLED: RequestPermissionResponse = { outcome: { outcome: "cancelled" } };

export async function answerPermission(
  request: PermissionCase,
  options: ClientOptions,
): Promise<RequestPermissionResponse> {
  const { ask, turn, call, withdrawn } = request;
  let { action } = request;
  const policy = options.permissions;
  let ruling: Ruling | null = null;
  if (!turn.closing.aborted) {
    if (await turn.bars(action)) return selecting(refusal(ask, null).option);
    const vetting = turn.approvals && (await turn.approvals.vet(action, call, "permission", withdrawn));
    if (vetting !== null && vetting.type !== "free") {
      ruling = rulingOf(vetting, request);
      action = vetting.request;
    } else if (typeof policy === "function") ruling = await consult(policy, request, action);
    else ruling = rule(request, options);
  }
  // Each is committed before the agent hears of it, so the journal never misses one.
  if (ruling !== null && (ruling.option === undefined || ruling.option.kind.startsWith("reject"))) {
    await turn.deny(action, ruling.unwanted);
    return selecting(ruling.option);
  }
  // The agent may have taken the request back during any wait so far, and would then not make the call.
  if (
    ruling !== null &&
    !withdrawn.aborted &&
    (await turn.grant(action, ruling.option?.kind !== "allow_once"))
  )
    return selecting(ruling.option);
  await turn.withdraw(action);
  return CANCELLED;
}

function selecting(option: Option | undefined): RequestPermissionResponse {
  return option === undefined ? CANCELLED : { outcome: { outcome: "selected", optionId: option.optionId } };
}

function refusal(ask: PermissionAsk, unwanted: string | null): Ruling {
  return { option: ask.options.find(({ kind }) => kind === "reject_once"), unwanted };
}

/** After an "always", later actions run with no line in the journal, so we choose it only if it is the one way to say yes. */
function rule({ ask, action, turn }: PermissionCase, { permissions }: ClientOptions): Ruling {
  const wanted = permissions === "approve-all" || (permissions !== "deny-all" && isRead(action.kind));
  const offered = (wish: string): Option | undefined => ask.options.find(({ kind }) => kind === wish);
  // They would also run past the user's rules.
  const mayStopAsking = permissions === "approve-all" && turn.approvals === null;
  const option = offered("allow_once") ?? (mayStopAsking ? offered("allow_always") : undefined);
  if (wanted && option !== undefined) return { option, unwanted: null };
  if (wanted) return refusal(ask, notOnce(action));
  return refusal(ask, permissions === null ? `the default policy denied "${action.title}"` : null);
}

function notOnce({ title }: Request): string {
  return `"${title}" was denied, as the agent offered no way to allow it just once`;
}

function rulingOf(
  vetting: Exclude<Vetting, { type: "free" }>,
  { ask, action }: PermissionCase,
): Ruling | null {
  if (vetting.type === "withdrawn") return null;
  if (vetting.type === "denied") return refusal(ask, vetting.unwanted);
  const option = ask.options.find(({ kind }) => kind === "allow_once");
  return option === undefined ? refusal(ask, notOnce(action)) : { option, unwanted: null };
}

/** Gives null if the request is withdrawn first. */
async function consult(
  handler: PermissionHandler,
  request: PermissionCase,
  action: Request,
): Promise<Ruling | null> {
  const { ask, params, turn, withdrawn } = request;
  const signal = anySignal([withdrawn, turn.closing]);
  const gone = new Promise<null>((resolve) => signal.addEventListener("abort", () => resolve(null)));
  try {
    if (signal.aborted) return null;
    // A v2 request gains the `toolCall` that v1 has, so that one function serves both.
    const toolCall = { title: action.title, kind: action.kind, ...ask.toolCall, toolCallId: action.id };
    const given = { toolCall, ...fieldsOf(params) } as RequestPermissionRequest;
    const asked = (async () => handler(given, { key: turn.key, signal }))();
    const response = await turn.owing(Promise.race([asked, gone]));
    if (signal.aborted) return null;
    const outcome = response?.outcome;
    if (outcome?.outcome === "cancelled") return { option: undefined, unwanted: null };
    const option = ask.options.find(({ optionId }) => optionId === outcome?.optionId);
    if (option === undefined) throw new Error("it selected no option that the agent offered");
    return { option, unwanted: null };
  } catch (error) {
    if (signal.aborted) return null;
    return refusal(ask, `the permissions function failed on "${action.title}" (${messageOf(error)})`);
  }
}
