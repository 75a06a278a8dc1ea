import * as z from "zod";
import { type Clock, within } from "../base/clock.js";
import type { StopOptions } from "../core/process-state.js";
import { optional } from "./schemas.js";

/** The grace that the agent's own commands get, and as long again for the client to end a terminal. */
export const TERMINAL_STOP_MS = 5_000;

export interface TerminalName {
  readonly sessionId: string;
  readonly terminalId: string;
}

/** Whoever runs the terminals: the user's handlers, or an editor. Each call rejects if it fails. */
export interface TerminalHost {
  waitForTerminalExit(name: TerminalName): unknown;
  releaseTerminal(name: TerminalName): unknown;
}

interface Terminal<Owner> {
  readonly name: TerminalName;
  readonly owner: Owner;
  hasEnded: boolean;
}

const exit = z.object({ exitCode: optional(z.number()) });
const terminalResult = exit.extend({ exitStatus: optional(exit) }).catch({});

/** The terminals that a client runs for one agent. They are the agent's work, though they are not its processes. */
export class Terminals<Owner> {
  private readonly open = new Map<string, Terminal<Owner>>();

  constructor(private readonly onEnd: (owner: Owner, status: "completed" | "failed") => void) {}

  get size(): number {
    return this.open.size;
  }

  created(name: TerminalName, owner: Owner): void {
    this.open.set(keyOf(name), { name, owner, hasEnded: false });
  }

  /** Takes in the client's result for a request about a terminal. One that is killed may have got any distance. */
  answered(method: string, name: TerminalName, result: unknown): void {
    const terminal = this.open.get(keyOf(name));
    if (method === "terminal/release") this.open.delete(keyOf(name));
    if (terminal === undefined || terminal.hasEnded) return;
    const { exitCode, exitStatus } = terminalResult.parse(result);
    if (method === "terminal/output" && exitStatus === undefined) return;
    terminal.hasEnded = true;
    this.onEnd(terminal.owner, (exitStatus?.exitCode ?? exitCode) === 0 ? "completed" : "failed");
  }

  running(isOwner: (owner: Owner) => boolean): TerminalName[] {
    return [...this.open.values()].flatMap((each) =>
      isOwner(each.owner) && !each.hasEnded ? each.name : [],
    );
  }

  forgetSession(sessionId: string): void {
    for (const [key, { name }] of this.open) if (name.sessionId === sessionId) this.open.delete(key);
  }

  /** Ends those that the agent has left. Gives whether all are known to be over. */
  async endAll(host: TerminalHost, clock: Clock, { busySince, hurry }: StopOptions): Promise<boolean> {
    const ended = [...this.open.values()].map(async ({ name }) => {
      const exited = (async () => host.waitForTerminalExit(name))().catch(() => {});
      if (busySince !== null) await within(clock, TERMINAL_STOP_MS, exited, hurry);
      // By the protocol, a release also kills the command.
      await host.releaseTerminal(name);
    });
    const results = await within(clock, 2 * TERMINAL_STOP_MS, Promise.allSettled(ended));
    return results?.every(({ status }) => status === "fulfilled") === true;
  }
}

function keyOf({ sessionId, terminalId }: TerminalName): string {
  return JSON.stringify([sessionId, terminalId]);
}
