import type { ProcessState } from "../core/process-state.js";
import type { Link, LinkListener } from "./link.js";

/** A link that never came up. It reports that as any link reports its end: later, through `down`. */
export function failedLink(
  detail: Promise<string>,
  processState: ProcessState,
  listener: LinkListener,
): Link {
  const reported = detail.then((text) => listener.down({ cause: "start-failed", detail: text }));
  return {
    open: false,
    inputClosed: false,
    send: (): boolean => false,
    stderrTail: (): string[] => [],
    stop: (): Promise<ProcessState> => reported.then(() => processState),
  };
}
