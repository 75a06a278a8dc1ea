import { type Clock, systemClock, within } from "../base/clock.js";
import type { AgentLink, BackgroundCommands, LinkListener } from "../core/link.js";
import type { ProcessState } from "../core/process-state.js";

/** For a link with no processes in sight. */
export const NO_COMMANDS: BackgroundCommands = {
  commandsSince: async () => [],
  stopCommands: async (commands) => (commands.length === 0 ? "stopped" : "unknown"),
};

/** A link that never came up. It reports that as any link reports its end: later, through `down`. */
export function failedLink(
  detail: Promise<string>,
  processState: ProcessState,
  listener: LinkListener,
): AgentLink {
  const reported = detail.then((text) => listener.down({ cause: "start-failed", detail: text }));
  return {
    ...NO_COMMANDS,
    open: false,
    inputClosed: false,
    send: (): boolean => false,
    stderrTail: (): string[] => [],
    stop: (): Promise<ProcessState> => reported.then(() => processState),
    pause: (): void => {},
    resume: (): void => {},
    drained: (): null => null,
  };
}

/** Waits for a pipe or a stream to end, in whatever way, for at most `ms`. */
export async function waitAtMost(
  ms: number,
  end: Promise<unknown>,
  hurry?: AbortSignal,
  clock: Clock = systemClock,
): Promise<void> {
  const ended = await within(clock, ms, Promise.allSettled([end]), hurry);
  // After a stall, timers fire before I/O is read. The extra turn lets in what had come in time.
  if (ended === undefined) await clock.afterInput();
}
