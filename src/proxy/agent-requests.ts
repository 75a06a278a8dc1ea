import { type Fields, fieldsOf } from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { CANCEL_REQUEST, PERMISSION } from "../acp/methods.js";
import { permissionRequest } from "../acp/schemas.js";
import { actionOfService } from "../acp/tool-calls.js";
import { type Clock, within } from "../base/clock.js";
import type { Request } from "../core/agent-client.js";
import type { StopOptions } from "../core/process-state.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import type { Message } from "../rpc/link.js";
import { INTERNAL_ERROR, TOO_MANY } from "../rpc/peer.js";
import type { Caller, OwnPrompt } from "./caller.js";

/** The grace that the agent's own commands get, and as long again for the caller to end a terminal. */
const TERMINAL_STOP_MS = 5_000;

/** One agent's requests of the caller. They pass unchanged, and the journal takes note of them on the way. */
export class AgentRequests {
  /** The terminals that the caller runs for this agent, by id. */
  private readonly terminals = new Map<unknown, { params: Fields; action: Request | undefined }>();

  constructor(
    private readonly caller: Caller,
    private readonly toAgent: (message: Message) => void,
    private readonly clock: Clock,
  ) {}

  take(request: Message, turn: LiveTurn | undefined): void {
    const prompt = this.promptOf(turn);
    turn?.listener.heard(!String(request.method).startsWith("_") && turn.isUnderWay);
    if (this.caller.calls.size >= OPEN_REQUESTS) {
      this.answer(request, TOO_MANY);
      return;
    }
    const action = turn && actionIn(request, turn);
    const barred = action && turn.listener.bars(action);
    // Only a follow-up has a guard. Any other request goes at once, so that nothing overtakes it.
    if (!barred || !prompt?.isFollowUp) this.pass(request, turn, action);
    else
      void barred.then((bars) =>
        bars ? this.answer(request, refusalOf(request)) : this.pass(request, turn, action),
      );
  }

  /** By the turn's session and not the request's, which may be a sub-agent's. */
  private promptOf(turn: LiveTurn | undefined): OwnPrompt | null | undefined {
    return turn && this.caller.threadOfAgent({ sessionId: turn.sessionId })?.prompt;
  }

  private pass(request: Message, turn: LiveTurn | undefined, action: Request | undefined): void {
    const isPermission = request.method === PERMISSION;
    const mayGrant = (): boolean => this.promptOf(turn)?.isCancelled === false;
    const answered = new Promise<void>((resolve) => {
      this.caller.calls.make(this.caller.fromAgent(request), this, (reply) => {
        if (turn && action && isPermission) {
          const kind = chosenKind(request, reply);
          if (!kind?.startsWith("allow")) void turn.listener.deny(action, null);
          else if (mayGrant()) void turn.listener.grant(action, kind !== "allow_once");
        } else if (turn && action) {
          const isOver = request.method === "fs/write_text_file" ? "completed" : "in_progress";
          turn.listener.reported({ ...action, status: "result" in reply ? isOver : "failed" });
        }
        this.noteTerminal(request, reply, turn, action);
        this.answer(request, reply);
        resolve();
      });
    });
    if (turn && action && !isPermission && mayGrant()) void turn.listener.grant(action);
    void turn?.listener.owing(answered);
  }

  private noteTerminal(
    request: Message,
    reply: Message,
    turn: LiveTurn | undefined,
    action: Request | undefined,
  ): void {
    const { terminalId } = { ...fieldsOf(request.params), ...fieldsOf(reply.result) };
    const { sessionId } = fieldsOf(this.caller.fromAgent(request).params);
    if (request.method === "terminal/create" && terminalId !== undefined) {
      this.terminals.set(terminalId, { params: { sessionId, terminalId }, action });
    }
    const started = this.terminals.get(terminalId)?.action;
    if (request.method === "terminal/wait_for_exit" && started && "result" in reply) {
      turn?.listener.reported({
        ...started,
        status: fieldsOf(reply.result).exitCode === 0 ? "completed" : "failed",
      });
    }
    if (request.method === "terminal/release") this.terminals.delete(terminalId);
  }

  /** Goes to this agent's link and no other, so a late answer reaches no other request. */
  private answer({ id }: Message, reply: Message): void {
    this.toAgent({ jsonrpc: "2.0", ...reply, id });
  }

  /** The agent takes back one of its requests. */
  cancel(message: Message): void {
    const params = fieldsOf(message.params);
    const requestId = this.caller.calls.idOf(this, params.requestId) ?? params.requestId;
    this.caller.send({ ...message, params: { ...params, requestId } });
  }

  /** The link is dead, and its requests with it. */
  withdrawAll(): void {
    for (const requestId of this.caller.calls.idsOf(this)) {
      this.caller.send({ jsonrpc: "2.0", method: CANCEL_REQUEST, params: { requestId } });
    }
  }

  /** Has the caller end the terminals that the agent left. Gives whether all are known to be over. */
  async endTerminals({ busySince, hurry }: StopOptions): Promise<boolean> {
    const { caller, clock } = this;
    if (!caller.present) return this.terminals.size === 0;
    const ended = [...this.terminals.values()].map(async ({ params }) => {
      if (busySince !== null)
        await within(clock, TERMINAL_STOP_MS, caller.ask("terminal/wait_for_exit", params), hurry);
      return within(clock, TERMINAL_STOP_MS, caller.ask("terminal/release", params), hurry);
    });
    return (await Promise.all(ended)).every((reply) => reply !== undefined && "result" in reply);
  }
}

/** Undefined for a request that changes nothing. */
function actionIn({ method, params }: Message, { tools }: LiveTurn): Request | undefined {
  if (method === PERMISSION) {
    const { action, signature } = tools.merge(permissionRequest.safeParse(params).data?.toolCall ?? {});
    return { ...action, signature: signature() };
  }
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
