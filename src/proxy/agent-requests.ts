import { answerAtBoundary } from "../acp/client-services.js";
import { sessionIdIn } from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { ACTING_SERVICES, CANCEL_REQUEST, PERMISSION } from "../acp/methods.js";
import { permissionRequest, terminalRequest } from "../acp/schemas.js";
import { TERMINAL_STOP_MS, type TerminalHost, type TerminalName, Terminals } from "../acp/terminals.js";
import { actionOfService, ToolCalls } from "../acp/tool-calls.js";
import { type Clock, within } from "../base/clock.js";
import { ACTION, WITNESS } from "../core/actions.js";
import type { Request } from "../core/agent-client.js";
import { fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import type { Action } from "../core/model.js";
import type { StopOptions } from "../core/process-state.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { INTERNAL_ERROR, TOO_MANY } from "../rpc/peer.js";
import type { Editor, EditorSession } from "./editor.js";

/** In place of a title that may belong to another conversation. */
const UNATTRIBUTED = "a sub-agent's action, in this thread or another";

/** Where the sessions of one agent stand. */
export interface OpenTurns {
  turnOf(session: EditorSession): LiveTurn | undefined;
  /** The editor's session that a message is about. Several if that cannot be told, and none if it is closed. */
  ownersOf(params: unknown): EditorSession[];
  /** The same for a request. If one session owns it, its turn also gets the asker's updates and results from now on. */
  askersOf(params: unknown): EditorSession[];
}

/** An action, as it is entered in the journal of one session. */
interface Entry {
  readonly session: EditorSession;
  readonly action: Request;
  /** Those of the attempt that asked. The action's id means something only there. */
  readonly tools: ToolCalls;
}

/** One agent's requests of the editor. They pass unchanged, and the journal takes note of them on the way. */
export class AgentRequests {
  /** Under the editor's ids for their sessions. */
  readonly terminals = new Terminals<readonly Entry[]>((entries, status) => this.journal(entries, status));
  /** Writes and terminal starts that the editor has yet to answer. They are the agent's work, even once it is dead. */
  private readonly acting = new Set<Promise<void>>();
  /** By the agent's id, the requests that wait for the guard. */
  private readonly atGuard = new Map<unknown, Promise<void>>();
  /** By the agent's id, what ends the turns' debt for a request that the editor has yet to answer. */
  private readonly debts = new Map<unknown, () => void>();
  private isLinkDead = false;

  constructor(
    private readonly editor: Editor,
    private readonly turns: OpenTurns,
    private readonly toAgent: (message: Message) => void,
    private readonly clock: Clock,
  ) {}

  /** `isLive` is false once the link is down. Nobody could answer a dead agent, but its request is evidence. */
  take(request: Message, isLive: boolean): void {
    const owners = this.turns.askersOf(request.params);
    const method = String(request.method);
    for (const turn of this.turnsOf(owners)) {
      if (isLive) turn.requested(method);
      else turn.listener.report({ type: "heard", active: true });
    }
    if (!isLive) return;
    if (method === ACTION || method === WITNESS) {
      this.answerAtBoundary(request, method, owners);
      return;
    }
    if (this.editor.calls.size >= OPEN_REQUESTS) {
      this.answer(request, TOO_MANY);
      return;
    }
    const entries = owners.flatMap((session) => this.entryFor(request, session, owners.length === 1));
    const barred = entries.map(({ session, action }) => this.turns.turnOf(session)?.listener.bars(action));
    // Only a follow-up has a guard. Any other request goes at once, so that nothing overtakes it.
    if (!entries.some(({ session }) => session.prompt?.isFollowUp)) {
      this.pass(request, owners, entries);
      return;
    }
    const ruled = Promise.all(barred).then((bars) => {
      this.atGuard.delete(request.id);
      if (bars.includes(true)) this.answer(request, refusalOf(request));
      else this.pass(request, owners, entries);
    });
    this.atGuard.set(request.id, ruled);
  }

  private answerAtBoundary(request: Message, method: string, owners: readonly EditorSession[]): void {
    const session = owners.length === 1 ? owners[0] : undefined;
    const turn = session && this.turns.turnOf(session);
    // Work in the background, or on a prompt that we only passed on, is never sent again by us. So it needs no record.
    // Between two attempts of a prompt it may be the failed turn's, and the follow-up would repeat it.
    const isUnfinished = session?.prompt?.isWritten === true && !session.prompt.isAnswered;
    const isNotOurs = session !== undefined && turn === undefined && !isUnfinished;
    if (method === ACTION && isNotOurs && this.editor.isPresent) {
      this.answer(request, { result: { run: true } });
      return;
    }
    answerAtBoundary(method, request.params, turn).then(
      (result) => this.answer(request, { result }),
      ({ code, message }) => this.answer(request, { error: { code, message } }),
    );
  }

  private turnsOf(sessions: readonly EditorSession[]): LiveTurn[] {
    return sessions.flatMap((session) => this.turns.turnOf(session) ?? []);
  }

  /** An action whose session is in doubt keeps its signature, so that no follow-up is granted it again. */
  private entryFor(request: Message, session: EditorSession, isCertain: boolean): Entry[] {
    const tools = session.prompt?.tools ?? new ToolCalls();
    const action = actionIn(request, tools);
    if (action === undefined) return [];
    return [{ session, tools, action: isCertain ? action : { ...action, title: UNATTRIBUTED } }];
  }

  private pass(request: Message, owners: readonly EditorSession[], entries: readonly Entry[]): void {
    const isPermission = request.method === PERMISSION;
    if (isPermission && this.grantsRerun(request, entries)) return;
    const { params } = this.editor.fromAgent(request);
    if (isPermission && owners.length === 1)
      owners[0]?.prompt?.shownCalls.note(sessionIdIn(params) ?? "", fieldsOf(fieldsOf(params).toolCall));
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
    const acts = ACTING_SERVICES.includes(request.method);
    if (acts) {
      this.acting.add(answered);
      void answered.then(() => this.acting.delete(answered));
    }
    const owed = acts ? answered : this.unlessWithdrawn(request, answered);
    for (const turn of this.turnsOf(owners)) void turn.listener.owing(owed);
  }

  /** An editor may ignore a withdrawal, but the agent has stopped waiting for it. */
  private unlessWithdrawn({ id }: Message, answered: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        if (this.debts.get(id) === end) this.debts.delete(id);
        resolve();
      };
      this.debts.set(id, end);
      void answered.then(end);
    });
  }

  /** The user has just chosen to run this very call again, and is not asked a second time. */
  private grantsRerun(request: Message, entries: readonly Entry[]): boolean {
    const [entry, ...others] = entries;
    const optionId = optionOf(request, "allow_once");
    if (entry === undefined || others.length > 0 || optionId === undefined) return false;
    if (!entry.session.prompt?.takeRerun(entry.action)) return false;
    this.journal(entries, "granted");
    this.answer(request, { result: { outcome: { outcome: "selected", optionId } } });
    return true;
  }

  private journalChoice(entries: readonly Entry[], kind: string | undefined): void {
    // The choice reaches no agent, so it has let nothing run.
    if (this.isLinkDead) return;
    if (kind?.startsWith("allow")) this.journal(entries, "granted", kind !== "allow_once");
    else this.journal(entries, "denied");
  }

  /** The turn is looked up anew for each line, since the editor may answer long after the turn that asked. */
  private journal(entries: readonly Entry[], status: Action["status"], always: boolean = false): void {
    for (const { session, action, tools } of entries) {
      // A later attempt must know of any grant. But an old call's end would pass for that of its own call with that id.
      if (status !== "granted" && session.prompt?.tools !== tools) continue;
      const listener = this.turns.turnOf(session)?.listener;
      if (listener === undefined || (status === "granted" && session.prompt?.isCancelled !== false))
        session.log.noteLateAction({ ...action, status, ...(always && { always }) });
      else if (status === "granted") void listener.grant(action, always);
      else if (status === "denied") void listener.deny(action, null);
      else listener.report({ type: "tool-call", action: { ...action, status } });
    }
  }

  private noteTerminal(request: Message, reply: Message, entries: readonly Entry[]): void {
    const method = String(request.method);
    if (!method.startsWith("terminal/") || !("result" in reply)) return;
    const named = { ...fieldsOf(reply.result), ...fieldsOf(this.editor.fromAgent(request).params) };
    const name = terminalRequest.safeParse(named).data;
    if (name === undefined) return;
    if (method === "terminal/create") this.terminals.created(name, entries);
    else this.terminals.answered(method, name, reply.result);
  }

  /** Goes to this agent's link and no other, so a late answer reaches no other request. */
  private answer({ id }: Message, reply: Message): void {
    this.toAgent({ jsonrpc: "2.0", ...reply, id });
  }

  /** The agent takes back one of its requests. */
  cancel(message: Message): void {
    const params = fieldsOf(message.params);
    const passOn = (): void => {
      const requestId = this.editor.calls.idOf(this, params.requestId) ?? params.requestId;
      this.editor.send({ ...message, params: { ...params, requestId } });
      this.debts.get(params.requestId)?.();
    };
    const ruled = this.atGuard.get(params.requestId);
    if (ruled === undefined) passOn();
    else void ruled.then(passOn);
  }

  /** The link is dead, and its requests with it. */
  withdrawAll(): void {
    this.isLinkDead = true;
    for (const requestId of this.editor.calls.idsOf(this)) {
      this.editor.send({ jsonrpc: "2.0", method: CANCEL_REQUEST, params: { requestId } });
    }
  }

  /** Has the editor end the terminals that the agent left. Gives whether all its work there is known to be over. */
  async endTerminals(options: StopOptions): Promise<boolean> {
    const { editor, terminals, acting } = this;
    if (editor.isPresent && acting.size > 0)
      await within(this.clock, TERMINAL_STOP_MS, Promise.all(acting), options.hurry);
    const isIdle = acting.size === 0;
    if (!editor.isPresent) return isIdle && terminals.size === 0;
    const ask = async (method: string, name: TerminalName): Promise<void> => {
      if (!("result" in (await editor.ask(method, { ...name })))) throw new Error(`${method} failed`);
    };
    const host: TerminalHost = {
      waitForTerminalExit: (name) => ask("terminal/wait_for_exit", name),
      releaseTerminal: (name) => ask("terminal/release", name),
    };
    return (await terminals.endAll(host, this.clock, options)) && isIdle;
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

function optionOf({ params }: Message, kind: string): string | undefined {
  return permissionRequest.safeParse(params).data?.options.find((option) => option.kind === kind)?.optionId;
}

function refusalOf(request: Message): Message {
  if (request.method !== PERMISSION)
    return { error: { code: INTERNAL_ERROR, message: "It was done in an earlier attempt" } };
  const optionId = optionOf(request, "reject_once");
  return {
    result: {
      outcome: optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId },
    },
  };
}
