import type { ChildProcess } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import spawn from "cross-spawn";
import { messageOf } from "../core/errors.js";
import type { AgentLink, LinkEnd, LinkListener, Message } from "../core/link.js";
import type { ProcessState, RunningCommand, StopOptions } from "../core/process-state.js";
import type { AgentCommand, ProcessRecord } from "../core/processes.js";
import { FrameReader } from "../rpc/frames.js";
import { failedLink, waitAtMost } from "../rpc/link.js";
import { DeathWatch } from "./proc-table.js";
import { errnoOf } from "./process-row.js";
import { ProcessTree, tagVariable } from "./process-tree.js";
import { StderrTail } from "./stderr-tail.js";
import { type OwnChild, stopTree } from "./stop-order.js";

/** What a dead process wrote is already in the pipe. This only runs out if its child holds the pipe open. */
const DRAIN_MS = 100;
/** A dying process closes its pipes a moment before its exit is reported, and the exit says more. */
const EXIT_NOTICE_MS = 500;
/** Once every process is gone the pipes end at once. Generous, since running out costs the answer `stopped`. */
const PIPES_END_MS = 1000;

/** Starts an agent. `onRecord` gets each record that is worth storing, the first before this returns. */
export function spawnLink(
  agent: AgentCommand,
  processRecord: ProcessRecord,
  listener: LinkListener,
  onRecord: (processRecord: ProcessRecord) => void,
): AgentLink {
  let child: ChildProcess;
  try {
    child = spawn(agent.command, agent.args, {
      env: { ...process.env, ...agent.env, [tagVariable(processRecord)]: "1" },
      // Its own session keeps a terminal's Ctrl-C from it. On Windows this would open a console.
      detached: process.platform !== "win32",
      windowsHide: true,
      stdio: "pipe",
    });
  } catch (error) {
    return failedLink(Promise.resolve(startFailure(agent, error)), "stopped", listener);
  }
  const { pid, stdin, stdout, stderr } = child;
  if (pid === undefined || !stdin || !stdout || !stderr) {
    for (const pipe of [stdin, stdout, stderr]) pipe?.destroy();
    const detail = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(startFailure(agent, error)));
    });
    return failedLink(detail, "stopped", listener);
  }
  // Node closes this when the top process exits. Under a dead launcher the agent would then abort its
  // commands and report them as completed, before `inputClosed` says not to believe it.
  child.stdin = null;
  const tree = ProcessTree.follow(pid, processRecord, onRecord);
  return new ChildLink({ agent, child, pid, stdin, stdout, stderr, tree }, listener);
}

interface Spawned {
  readonly agent: AgentCommand;
  readonly child: ChildProcess;
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly tree: ProcessTree;
}

class ChildLink implements AgentLink {
  readonly #spawned: Spawned;
  readonly #listener: LinkListener;
  readonly #frames: FrameReader;
  readonly #deathWatch: DeathWatch;
  readonly #stderrTail = new StderrTail();
  readonly #exited: Promise<void>;
  readonly #outputEnded: Promise<unknown>;
  readonly #awaitingDrain: (() => void)[] = [];
  #exit: LinkEnd | undefined;
  #inputClosed = false;
  #writesThisTick = 0;
  /** Set at the first sign of the end. Resolves once `down` has been called. */
  #goingDown: Promise<void> | undefined;
  #isDown = false;
  #stopping: Promise<ProcessState> | undefined;

  constructor(spawned: Spawned, listener: LinkListener) {
    const { stdin, stdout, stderr } = spawned;
    this.#spawned = spawned;
    this.#listener = listener;
    this.#deathWatch = new DeathWatch(spawned.pid);
    this.#frames = new FrameReader({
      message: (message, text) => listener.message(message, text),
      noise: (text) => listener.noise(text),
      down: (end) => this.#reportDown(end),
    });
    this.#exited = this.#watchExit();
    this.#outputEnded = Promise.all([
      drain(stdout, (chunk) => this.#frames.push(chunk)).then(() => {
        this.#goDown("the agent closed its output");
        this.#frames.end();
      }),
      drain(stderr, (chunk) => this.#stderrTail.push(chunk)),
    ]);
    stdin.on("drain", () => this.#reportDrained());
    stdin.on("error", (error) => this.#goDown(`the agent stopped reading its input (${messageOf(error)})`));
  }

  get open(): boolean {
    const ended = this.#goingDown !== undefined || this.#isDown || this.#inputClosed;
    return !ended && this.#spawned.stdin.writable;
  }

  get inputClosed(): boolean {
    return this.#inputClosed;
  }

  send(message: Message): boolean {
    if (!this.open) return false;
    const line = `${JSON.stringify(message)}\n`;
    // A prompt written to a dead agent has to be held. One that was never written can go again.
    if (this.#writesThisTick === 0 && this.#deathWatch.hasDied) {
      this.#goDown("the agent exited");
      return false;
    }
    const { cwd } = Object(message.params) as Message;
    if (typeof cwd === "string") this.#spawned.tree.addFolder(cwd);
    if (message.method === "session/prompt") this.#spawned.tree.notePrompt();
    this.#write(line);
    return true;
  }

  /** The first line of a tick goes at once, and the others in one write at its end. */
  #write(line: string): void {
    const { stdin } = this.#spawned;
    if (++this.#writesThisTick === 2) stdin.cork();
    stdin.write(line);
    if (this.#writesThisTick > 1) return;
    process.nextTick(() => {
      this.#writesThisTick = 0;
      stdin.uncork();
    });
  }

  stderrTail(): string[] {
    return this.#stderrTail.lines();
  }

  pause(): void {
    if (this.#goingDown === undefined && this.#stopping === undefined) this.#spawned.stdout.pause();
  }

  resume(): void {
    this.#spawned.stdout.resume();
  }

  drained(): Promise<void> | null {
    if (!this.open || !this.#spawned.stdin.writableNeedDrain) return null;
    return new Promise((resolve) => this.#awaitingDrain.push(resolve));
  }

  #reportDrained(): void {
    for (const resolve of this.#awaitingDrain.splice(0)) resolve();
  }

  commandsSince(since: number): Promise<RunningCommand[]> {
    return this.#spawned.tree.commandsSince(since);
  }

  stopCommands(commands: readonly RunningCommand[]): Promise<ProcessState> {
    return this.#spawned.tree.stopCommands(commands);
  }

  stop(options: StopOptions): Promise<ProcessState> {
    this.#stopping ??= this.#stop(options);
    return this.#stopping;
  }

  async #stop(options: StopOptions): Promise<ProcessState> {
    const { child, stdin, stdout, stderr, tree } = this.#spawned;
    tree.stopWatching();
    this.resume();
    const busySince = options.busySince === null ? null : tree.onCurrentClock(options.busySince);
    const processState = await stopTree(tree, this.#asOwnChild(), { ...options, busySince });
    await waitAtMost(processState === "stopped" ? PIPES_END_MS : DRAIN_MS, this.#outputEnded);
    // Whoever still holds the agent's pipes was started by it, and slipped past us.
    const escaped = stdout.readable || stderr.readable;
    this.#goDown("the agent was told to stop, and has not exited");
    for (const pipe of [stdin, stdout, stderr]) pipe.destroy();
    child.unref();
    await Promise.allSettled([this.#outputEnded, this.#goingDown]);
    return processState === "stopped" && escaped ? "unknown" : processState;
  }

  #asOwnChild(): OwnChild {
    const { child, stdin } = this.#spawned;
    return {
      hasExited: (): boolean => this.#exit !== undefined,
      closeInput: (): void => {
        // First, so that no answer to the end of input is taken at its word.
        this.#inputClosed = true;
        stdin.end();
      },
      kill: (signal: NodeJS.Signals): void => void child.kill(signal),
    };
  }

  #watchExit(): Promise<void> {
    const { agent, child } = this.#spawned;
    return new Promise((resolve) => {
      const onEnd = (end: LinkEnd): void => {
        this.#exit ??= end;
        this.#goDown(end.detail);
        resolve();
      };
      child.on("exit", (code, signal) => {
        onEnd({ cause: "agent-exited", detail: `the agent exited (${signal ?? `code ${code}`})` });
      });
      child.on("error", (error: NodeJS.ErrnoException) => {
        // On Windows a missing command shows only once cmd.exe has exited. Other errors are failed signals.
        if (!error.syscall?.startsWith("spawn")) return;
        onEnd({ cause: "start-failed", detail: startFailure(agent, error) });
      });
    });
  }

  /** `detail` is reported only if no exit turns up to explain the end. */
  #goDown(detail: string): void {
    this.resume();
    this.#deathWatch.end();
    this.#goingDown ??= (async (): Promise<void> => {
      await waitAtMost(EXIT_NOTICE_MS, this.#exited);
      await waitAtMost(DRAIN_MS, this.#outputEnded);
      this.#reportDown(this.#exit ?? { cause: "link-closed", detail });
    })();
  }

  #reportDown(end: LinkEnd): void {
    if (this.#isDown) return;
    this.#isDown = true;
    this.#reportDrained();
    this.#listener.down(end);
  }
}

/** Reads a pipe until it ends or breaks, which are the same to us. */
function drain(pipe: Readable, onChunk: (chunk: Buffer) => void): Promise<void> {
  return new Promise((resolve) => {
    pipe.on("data", onChunk);
    for (const event of ["end", "error", "close"]) pipe.on(event, () => resolve());
  });
}

function startFailure(agent: AgentCommand, error: unknown): string {
  const reasons: Record<string, string> = { ENOENT: "not found", EACCES: "not executable" };
  const reason = reasons[errnoOf(error) ?? ""] ?? messageOf(error);
  return `the command "${agent.command}" could not be started (${reason})`;
}
