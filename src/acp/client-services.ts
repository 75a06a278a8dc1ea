import type * as acp from "@agentclientprotocol/sdk";
import type { z } from "zod";
import { type Clock, sleep, within } from "../base/clock.js";
import { ACTION, type ActionAnswer, WITNESS } from "../core/actions.js";
import type { Request } from "../core/agent-client.js";
import { fieldsOf } from "../core/fields.js";
import type { Action } from "../core/model.js";
import type { StopOptions } from "../core/process-state.js";
import { INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, RpcError } from "../rpc/peer.js";
import { detailsOf } from "./call-details.js";
import type { ClientOptions, TerminalHandlers } from "./client-options.js";
import type { LiveTurn } from "./live-turn.js";
import { ACTING_SERVICES, PERMISSION } from "./methods.js";
import { answerPermission, CANCELLED } from "./permissions.js";
import * as schemas from "./schemas.js";
import { sharedGate } from "./shared-gate.js";
import { TERMINAL_STOP_MS, Terminals } from "./terminals.js";
import { actionAtBoundary, actionOfService, ToolCalls } from "./tool-calls.js";

/** OpenCode gives a call's input just after it asks for it, and the guard and the rules need that. */
const LATE_INPUT_MS = 100;
/** On a busy machine that takes longer. A call that has shown no input at all is waited for this many times. */
const LATE_INPUT_WAITS = 20;
const LONGEST_METHOD = 200;
const NO_TURN: ActionAnswer = { run: false, message: "Not run: no turn is open in this session." };

/** Answers the requests that an agent makes of its client. */
export class ClientServices {
  private readonly terminals = new Terminals<{ turn: LiveTurn; action: Request }>(
    ({ turn, action }, status) => reportOn(turn, action, status),
  );
  /** Writes and terminal starts that a handler has begun. They are part of the turn, though they run here. */
  private readonly acting = new Set<Promise<unknown>>();

  constructor(
    private readonly options: ClientOptions,
    private readonly clock: Clock,
  ) {}

  /** `turns` are those that the request may belong to. */
  async answer(
    method: string,
    params: unknown,
    turns: readonly LiveTurn[],
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    const turn = turns.length === 1 ? turns[0] : undefined;
    turn?.requested(method);
    if (method === PERMISSION) return this.permit(params, turns, withdrawn);
    if (turns.length > 1) await this.noteRefusal(method, params, turns);
    if (method === ACTION || method === WITNESS) return answerAtBoundary(method, params, turn);
    if (method === "elicitation/create") return { action: "decline" };
    const answer = this.serve(method, params, turn, withdrawn);
    if (turn === undefined) return answer;
    if (ACTING_SERVICES.includes(method)) return turn.listener.owing(answer);
    // An agent that has taken its request back is not waiting for us, so its silence is its own.
    const gone = new Promise((resolve) => withdrawn.addEventListener("abort", resolve));
    await turn.listener.owing(Promise.race([answer, gone]));
    return answer;
  }

  /** An action that no one journal can take is refused, so none of the turns that it may be of has done all its work. */
  private async noteRefusal(method: string, params: unknown, turns: readonly LiveTurn[]): Promise<void> {
    const { fs, terminal } = this.options;
    const isOffered = method === "terminal/create" ? terminal !== null : fs.writeTextFile !== undefined;
    const asked = method === ACTION ? schemas.actionRequest.safeParse(params).data : undefined;
    const served = isOffered ? actionOfService(method, params, new ToolCalls()) : undefined;
    const action = asked === undefined ? served : actionAtBoundary(asked);
    if (action === undefined) return;
    const unwanted = `"${action.title}" was refused, as it is not known which open turn asked for it`;
    await sharedGate(turns.map(({ listener }) => listener)).deny(action, unwanted);
  }

  private async permit(
    params: unknown,
    turns: readonly LiveTurn[],
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    const [first] = turns;
    if (first === undefined) return CANCELLED;
    const ask = parse(schemas.permissionRequest, params);
    const turn = turns.length === 1 ? first.listener : sharedGate(turns.map(({ listener }) => listener));
    const tools = turns.length === 1 ? first.tools : new ToolCalls();
    let action = tools.request(ask.toolCall);
    if (turns.length === 1) first.listener.report(detailsOf(action.id, ask.toolCall));
    // No update reaches a shared request's input, and a turn that claimed the call meanwhile would free no other.
    if (turns.length === 1 && (turn.isGuarded || turn.approvals !== null)) {
      await turn.owing(this.awaitInput(tools, action.id, turn.closing));
      action = tools.asRequest(action.id);
    }
    const call = tools.asCall(action.id);
    return answerPermission({ ask, params, turn, action, call, withdrawn }, this.options);
  }

  private async awaitInput(tools: ToolCalls, id: string, closing: AbortSignal): Promise<void> {
    for (let waits = 0; waits < LATE_INPUT_WAITS; waits++) {
      await sleep(this.clock, LATE_INPUT_MS);
      if (closing.aborted || tools.asRequest(id).likeness?.exact !== undefined) return;
    }
  }

  /** The agent has ended the turn, so nobody else will ask when the terminals that it left open end. */
  watchTerminals(turn: LiveTurn): void {
    for (const name of this.terminals.running((owner) => owner.turn === turn))
      void this.awaitExit(name).catch(() => {});
  }

  private async awaitExit(request: acp.WaitForTerminalExitRequest): Promise<unknown> {
    const exit = await this.options.terminal?.waitForTerminalExit(request);
    this.terminals.answered("terminal/wait_for_exit", request, exit);
    return exit;
  }

  private async serve(
    method: string,
    params: unknown,
    turn: LiveTurn | undefined,
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    const { fs, terminal } = this.options;
    if (method === "fs/read_text_file" && fs.readTextFile) {
      parse(schemas.readRequest, params);
      return fs.readTextFile(params as acp.ReadTextFileRequest);
    }
    if (method === "fs/write_text_file" && fs.writeTextFile) {
      return this.act(turn, method, params, withdrawn, async (action, live) => {
        await fs.writeTextFile?.(params as acp.WriteTextFileRequest);
        reportOn(live, action, "completed");
      });
    }
    if (method.startsWith("terminal/") && terminal)
      return this.serveTerminal(terminal, method, params, turn, withdrawn);
    throw unknownMethod(method, turn);
  }

  private async serveTerminal(
    handlers: TerminalHandlers,
    method: string,
    params: unknown,
    turn: LiveTurn | undefined,
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    if (method === "terminal/create") {
      const create = params as acp.CreateTerminalRequest;
      return this.act(turn, method, params, withdrawn, async (action, live) => {
        const created = await handlers.createTerminal(create);
        const request = { sessionId: create.sessionId, terminalId: created.terminalId };
        this.terminals.created(request, { turn: live, action });
        reportOn(live, action, "in_progress");
        if (live.isOver) void this.awaitExit(request).catch(() => {});
        return created;
      });
    }
    const request = params as acp.KillTerminalRequest;
    parse(schemas.terminalRequest, params);
    let result: unknown;
    if (method === "terminal/wait_for_exit") return this.awaitExit(request);
    if (method === "terminal/output") result = await handlers.terminalOutput(request);
    else if (method === "terminal/kill") result = await handlers.killTerminal(request);
    else if (method === "terminal/release") result = await handlers.releaseTerminal(request);
    else throw unknownMethod(method, turn);
    this.terminals.answered(method, request, result);
    return result;
  }

  /** Journal first, act second. What cannot be journalled is not done. */
  private async act<T>(
    turn: LiveTurn | undefined,
    method: string,
    params: unknown,
    withdrawn: AbortSignal,
    work: (action: Request, turn: LiveTurn) => Promise<T>,
  ): Promise<T> {
    if (turn === undefined) throw new RpcError(INTERNAL_ERROR, "No turn is open in this session");
    const action = actionOfService(method, params, turn.tools);
    if (action === undefined) throw new RpcError(INVALID_PARAMS, "Invalid params");
    if (await turn.listener.bars(action))
      throw new RpcError(INTERNAL_ERROR, "It was done in an earlier attempt");
    const { approvals } = turn.listener;
    const { sessionId: _, _meta, ...input } = fieldsOf(params);
    const call = { kind: action.kind, title: action.title, input };
    const vetting = approvals && (await approvals.vet(action, call, "service", withdrawn));
    if (vetting?.type === "denied") {
      await turn.listener.deny(vetting.request, vetting.unwanted);
      throw new RpcError(INTERNAL_ERROR, vetting.message);
    }
    // An agent that has taken its request back may have stopped waiting, and may do the same in another way.
    const isWithdrawn = vetting?.type === "withdrawn" || withdrawn.aborted;
    if (isWithdrawn || !(await turn.listener.grant(vetting?.request ?? action))) {
      await turn.listener.withdraw(action);
      throw new RpcError(
        INTERNAL_ERROR,
        withdrawn.aborted ? "The request was withdrawn" : "The turn is ending",
      );
    }
    const done = work(action, turn);
    done.catch(() => reportOn(turn, action, "failed"));
    this.acting.add(done);
    return done.finally(() => this.acting.delete(done));
  }

  /** Ends what the handlers are running for the agent. Gives whether all of it is known to be over. */
  async stop(options: StopOptions): Promise<boolean> {
    const { clock } = this;
    const handlers = this.options.terminal;
    await within(clock, TERMINAL_STOP_MS, Promise.allSettled(this.acting), options.hurry);
    const isIdle = this.acting.size === 0;
    const terminalsEnded = handlers === null || (await this.terminals.endAll(handlers, clock, options));
    return isIdle && terminalsEnded;
  }
}

/** Answers `_acp-retry/action` and `_acp-retry/witness`. */
export async function answerAtBoundary(
  method: string,
  params: unknown,
  turn: LiveTurn | undefined,
): Promise<unknown> {
  if (method === ACTION) {
    if (turn === undefined) return NO_TURN;
    const request = parse(schemas.actionRequest, params);
    turn.listener.report(detailsOf(request.toolCallId, { rawInput: request.input }));
    // A turn that has ended would otherwise go quiet while the rules are being asked about the action.
    return turn.listener.owing(turn.listener.act(actionAtBoundary(request), request));
  }
  await turn?.listener.witnessed(parse(schemas.witnessReport, params));
  return {};
}

function reportOn({ listener }: LiveTurn, action: Request, status: Action["status"]): void {
  listener.report({ type: "tool-call", action: { ...action, status } });
}

/** The agent may go on as if its user had said no, so the record names the request. */
function unknownMethod(method: string, turn: LiveTurn | undefined): RpcError {
  turn?.listener.report({ type: "unknown-request", method: method.slice(0, LONGEST_METHOD) });
  return new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
}

function parse<T>(schema: z.ZodType<T>, params: unknown): T {
  const parsed = schema.safeParse(params);
  if (!parsed.success) throw new RpcError(INVALID_PARAMS, "Invalid params");
  return parsed.data;
}
