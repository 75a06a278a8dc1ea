import { answerAtBoundary } from "../acp/client-services.js";
import { type Fields, fieldsOf } from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { CANCEL_REQUEST, PERMISSION } from "../acp/methods.js";
import { permissionRequest } from "../acp/schemas.js";
import { actionOfService, ToolCalls } from "../acp/tool-calls.js";
import { type Clock, within } from "../base/clock.js";
import { ACTION, WITNESS } from "../core/actions.js";
import type { Request } from "../core/agent-client.js";
import type { Message } from "../core/link.js";
import type { Action } from "../core/model.js";
import type { StopOptions } from "../core/process-state.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { INTERNAL_ERROR, TOO_MANY } from "../rpc/peer.js";
import type { Editor, EditorSession } from "./editor.js";

/** The grace that the agent's own commands get, and as long again for the editor to end a terminal. */
const TERMINAL_STOP_MS = 5_000;
/** In place of a title that may belong to another conversation. */
const UNATTRIBUTED = "a sub-agent's action, in this thread or another";

/** Where the sessions of one agent stand. */
export interface OpenTurns {
  turnOf(session: EditorSession): LiveTurn | undefined;
  /** The editor's session that a message is about. Several if that cannot be told, and none if it is closed. */
  ownersOf(params: unknown): EditorSession[];
}

/** An action, as it is entered in the journal of one session. */
interface Entry {
  readonly session: EditorSession;
  readonly action: Request;
}

/** One agent's requests of the editor. They pass unchanged, and the journal takes note of them on the way. */
export class AgentRequests {
  /** The terminals that the editor runs for this agent, by id. */
  private readonly terminals = new Map<unknown, { params: Fields; entries: readonly Entry[] }>();

  constructor(
    private readonly editor: Editor,
    private readonly turns: OpenTurns,
    private readonly toAgent: (message: Message) => void,
    private readonly clock: Clock,
  ) {}

  /** `isLive` is false once the link is down. Nobody could answer a dead agent, but its request is evidence. */
  take(request: Message, isLive: boolean): void {
    const owners = this.turns.ownersOf(request.params);
    const method = String(request.method);
    for (const turn of this.turnsOf(owners)) {
      if (isLive) turn.requested(method);
      else turn.listener.report({ type: "heard", active: true });
    }
    if (!isLive) return;
    if (method === ACTION || method === WITNESS) {
      const turn = owners.length === 1 ? this.turnsOf(owners)[0] : undefined;
      answerAtBoundary(method, request.params, turn).then(
        (result) => this.answer(request, { result }),
        ({ code, message }) => this.answer(request, { error: { code, message } }),
      );
      return;
    }
    if (this.editor.calls.size >= OPEN_REQUESTS) {
      this.answer(request, TOO_MANY);
      return;
    }
    const entries = owners.flatMap((session) => this.entryFor(request, session, owners.length === 1));
    const barred = entries.map(({ session, action }) => this.turns.turnOf(session)?.listener.bars(action));
    // Only a follow-up has a guard. Any other request goes at once, so that nothing overtakes it.
    if (!entries.some(({ session }) => session.prompt?.isFollowUp)) this.pass(request, owners, entries);
    else
      void Promise.all(barred).then((bars) =>
        bars.includes(true) ? this.answer(request, refusalOf(request)) : this.pass(request, owners, entries),
      );
  }

  private turnsOf(sessions: readonly EditorSession[]): LiveTurn[] {
    return sessions.flatMap((session) => this.turns.turnOf(session) ?? []);
  }

  /** An action whose session is in doubt keeps its signature, so that no follow-up is granted it again. */
  private entryFor(request: Message, session: EditorSession, isCertain: boolean): Entry[] {
    const action = actionIn(request, session.prompt?.tools ?? new ToolCalls());
    if (action === undefined) return [];
    return [{ session, action: isCertain ? action : { ...action, title: UNATTRIBUTED } }];
  }

  private pass(request: Message, owners: readonly EditorSession[], entries: readonly Entry[]): void {
    const isPermission = request.method === PERMISSION;
    const answered = new Promise<void>((resolve) => {
      this.editor.calls.make(this.editor.fromAgent(request), this, (reply) => {
        if (isPermission) this.journalChoice(entries, chosenKind(request, reply));
        else if (!("result" in reply)) this.journal(entries, "failed");
        else this.journal(entries, request.method === "fs/write_text_file" ? "completed" : "in_progress");
        this.noteTerminal(request, reply, entries);
        this.answer(request, reply);
        resolve();
      });
    });
    if (!isPermission) this.journal(entries, "granted");
    for (const turn of this.turnsOf(owners)) void turn.listener.owing(answered);
  }

  private journalChoice(entries: readonly Entry[], kind: string | undefined): void {
    if (kind?.startsWith("allow")) this.journal(entries, "granted", kind !== "allow_once");
    else this.journal(entries, "denied");
  }

  /** The turn is looked up anew for each line, since the editor may answer long after the turn that asked. */
  private journal(entries: readonly Entry[], status: Action["status"], always: boolean = false): void {
    for (const { session, action } of entries) {
      const listener = this.turns.turnOf(session)?.listener;
      if (listener === undefined || (status === "granted" && session.prompt?.isCancelled !== false))
        session.log.noteLateAction({ ...action, status, ...(always && { always }) });
      else if (status === "granted") void listener.grant(action, always);
      else if (status === "denied") void listener.deny(action, null);
      else listener.report({ type: "tool-call", action: { ...action, status } });
    }
  }

  private noteTerminal(request: Message, reply: Message, entries: readonly Entry[]): void {
    const { terminalId, exitCode } = { ...fieldsOf(request.params), ...fieldsOf(reply.result) };
    const { sessionId } = fieldsOf(this.editor.fromAgent(request).params);
    if (request.method === "terminal/create" && terminalId !== undefined)
      this.terminals.set(terminalId, { params: { sessionId, terminalId }, entries });
    if (request.method === "terminal/wait_for_exit" && "result" in reply)
      this.journal(this.terminals.get(terminalId)?.entries ?? [], exitCode === 0 ? "completed" : "failed");
    if (request.method === "terminal/release") this.terminals.delete(terminalId);
  }

  /** Goes to this agent's link and no other, so a late answer reaches no other request. */
  private answer({ id }: Message, reply: Message): void {
    this.toAgent({ jsonrpc: "2.0", ...reply, id });
  }

  /** The agent takes back one of its requests. */
  cancel(message: Message): void {
    const params = fieldsOf(message.params);
    const requestId = this.editor.calls.idOf(this, params.requestId) ?? params.requestId;
    this.editor.send({ ...message, params: { ...params, requestId } });
  }

  /** The link is dead, and its requests with it. */
  withdrawAll(): void {
    for (const requestId of this.editor.calls.idsOf(this)) {
      this.editor.send({ jsonrpc: "2.0", method: CANCEL_REQUEST, params: { requestId } });
    }
  }

  /** The terminals of a closed session are the editor's to end. */
  forgetTerminals(agentId: string): void {
    for (const [id, { entries }] of this.terminals)
      if (entries.length === 1 && entries[0]?.session.agentId === agentId) this.terminals.delete(id);
  }

  /** Has the editor end the terminals that the agent left. Gives whether all are known to be over. */
  async endTerminals({ busySince, hurry }: StopOptions): Promise<boolean> {
    const { editor, clock } = this;
    if (!editor.isPresent) return this.terminals.size === 0;
    const ended = [...this.terminals.values()].map(async ({ params }) => {
      if (busySince !== null)
        await within(clock, TERMINAL_STOP_MS, editor.ask("terminal/wait_for_exit", params), hurry);
      return within(clock, TERMINAL_STOP_MS, editor.ask("terminal/release", params), hurry);
    });
    return (await Promise.all(ended)).every((reply) => reply !== undefined && "result" in reply);
  }
}

/** Undefined for a request that changes nothing. */
function actionIn({ method, params }: Message, tools: ToolCalls): Request | undefined {
  if (method === PERMISSION) return tools.request(permissionRequest.safeParse(params).data?.toolCall ?? {});
  return actionOfService(method, params, tools);
}

function chosenKind({ params }: Message, { result }: Message): string | undefined {
  const { optionId } = fieldsOf(fieldsOf(result).outcome);
  return permissionRequest.safeParse(params).data?.options.find((option) => option.optionId === optionId)
    ?.kind;
}

function refusalOf({ method, params }: Message): Message {
  if (method !== PERMISSION)
    return { error: { code: INTERNAL_ERROR, message: "It was done in an earlier attempt" } };
  const option = permissionRequest.safeParse(params).data?.options.find(({ kind }) => kind === "reject_once");
  return {
    result: {
      outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" },
    },
  };
}
