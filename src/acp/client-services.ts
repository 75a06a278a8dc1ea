import type * as acp from "@agentclientprotocol/sdk";
import type { z } from "zod";
import { type Clock, within } from "../base/clock.js";
import type { Action } from "../core/model.js";
import type { StopOptions } from "../core/process-state.js";
import { INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, RpcError } from "../rpc/peer.js";
import type { ClientOptions, TerminalHandlers } from "./client-options.js";
import type { LiveTurn } from "./live-turn.js";
import { answerPermission, CANCELLED } from "./permissions.js";
import * as schemas from "./schemas.js";
import { actionOfService } from "./tool-calls.js";

/** The grace that the agent's own commands get, and as long again for the handlers to end them. */
const TERMINAL_STOP_MS = 5_000;

interface Terminal {
  readonly request: acp.KillTerminalRequest;
  readonly action: Omit<Action, "status">;
  readonly turn: LiveTurn;
}

/** Answers the requests that an agent makes of its client. */
export class ClientServices {
  private readonly terminals = new Map<string, Terminal>();
  /** Writes and terminal starts that a handler has begun. They are part of the turn, though they run here. */
  private readonly acting = new Set<Promise<unknown>>();

  constructor(
    private readonly options: ClientOptions,
    private readonly clock: Clock,
  ) {}

  async answer(
    method: string,
    params: unknown,
    turn: LiveTurn | undefined,
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    if (method === "elicitation/create") return { action: "decline" };
    if (method !== "session/request_permission") {
      const answer = this.serve(method, params, turn);
      return turn === undefined ? answer : turn.listener.owing(answer);
    }
    if (turn === undefined) return CANCELLED;
    const ask = parse(schemas.permissionRequest, params);
    return answerPermission({ ask, params, turn: turn.listener, tools: turn.tools, withdrawn }, this.options);
  }

  private async serve(method: string, params: unknown, turn: LiveTurn | undefined): Promise<unknown> {
    const { fs, terminal } = this.options;
    if (method === "fs/read_text_file" && fs.readTextFile) {
      parse(schemas.readRequest, params);
      return fs.readTextFile(params as acp.ReadTextFileRequest);
    }
    if (method === "fs/write_text_file" && fs.writeTextFile) {
      return this.act(turn, method, params, async (action, { listener }) => {
        await fs.writeTextFile?.(params as acp.WriteTextFileRequest);
        listener.reported({ ...action, status: "completed" });
      });
    }
    if (method.startsWith("terminal/") && terminal) return this.serveTerminal(terminal, method, params, turn);
    throw new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
  }

  private async serveTerminal(
    handlers: TerminalHandlers,
    method: string,
    params: unknown,
    turn: LiveTurn | undefined,
  ): Promise<unknown> {
    if (method === "terminal/create") {
      const create = params as acp.CreateTerminalRequest;
      return this.act(turn, method, params, async (action, live) => {
        const created = await handlers.createTerminal(create);
        const request = { sessionId: create.sessionId, terminalId: created.terminalId };
        this.terminals.set(idOf(request), { request, action, turn: live });
        live.listener.reported({ ...action, status: "in_progress" });
        return created;
      });
    }
    const request = params as acp.KillTerminalRequest;
    const id = idOf(parse(schemas.terminalRequest, params));
    if (method === "terminal/output") return handlers.terminalOutput(request);
    if (method === "terminal/kill") return handlers.killTerminal(request);
    if (method === "terminal/wait_for_exit") {
      const exit = await handlers.waitForTerminalExit(request);
      const known = this.terminals.get(id);
      known?.turn.listener.reported({
        ...known.action,
        status: exit.exitCode === 0 ? "completed" : "failed",
      });
      return exit;
    }
    if (method !== "terminal/release") throw new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
    const released = await handlers.releaseTerminal(request);
    this.terminals.delete(id);
    return released;
  }

  /** Journal first, act second. What cannot be journalled is not done. */
  private async act<T>(
    turn: LiveTurn | undefined,
    method: string,
    params: unknown,
    work: (action: Omit<Action, "status">, turn: LiveTurn) => Promise<T>,
  ): Promise<T> {
    if (turn === undefined) throw new RpcError(INTERNAL_ERROR, "No turn is open in this session");
    const action = actionOfService(method, params, turn.tools);
    if (action === undefined) throw new RpcError(INVALID_PARAMS, "Invalid params");
    if (await turn.listener.bars(action))
      throw new RpcError(INTERNAL_ERROR, "It was done in an earlier attempt");
    if (!(await turn.listener.grant(action))) {
      await turn.listener.withdraw(action);
      throw new RpcError(INTERNAL_ERROR, "The turn is ending");
    }
    const done = work(action, turn);
    done.catch(() => turn.listener.reported({ ...action, status: "failed" }));
    this.acting.add(done);
    return done.finally(() => this.acting.delete(done));
  }

  /** Ends what the handlers are running for the agent. Gives whether all of it is known to be over. */
  async stop({ busySince, hurry }: StopOptions): Promise<boolean> {
    const { clock } = this;
    const handlers = this.options.terminal;
    await within(clock, TERMINAL_STOP_MS, Promise.allSettled(this.acting), hurry);
    const isIdle = this.acting.size === 0;
    const ended = [...this.terminals.values()].map(async ({ request }) => {
      const exited = (async () => handlers?.waitForTerminalExit(request))().catch(() => {});
      if (busySince !== null) await within(clock, TERMINAL_STOP_MS, exited, hurry);
      // By the protocol, a release also kills the command.
      await handlers?.releaseTerminal(request);
    });
    const results = await within(clock, 2 * TERMINAL_STOP_MS, Promise.allSettled(ended));
    return isIdle && results?.every(({ status }) => status === "fulfilled") === true;
  }
}

function idOf({ sessionId, terminalId }: { sessionId: string; terminalId: string }): string {
  return JSON.stringify([sessionId, terminalId]);
}

function parse<T>(schema: z.ZodType<T>, params: unknown): T {
  const parsed = schema.safeParse(params);
  if (!parsed.success) throw new RpcError(INVALID_PARAMS, "Invalid params");
  return parsed.data;
}
