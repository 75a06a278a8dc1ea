import { setMaxListeners } from "node:events";

/**
 * Aborts with the first of the sources, and is let go then. Node keeps the signal of `AbortSignal.any` for as long
 * as it has a listener, even after the abort, so that one must not be handed to code that may leave a listener on it.
 */
export function anySignal(sources: readonly AbortSignal[]): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => {
    for (const source of sources) source.removeEventListener("abort", abort);
    controller.abort(sources.find(({ aborted }) => aborted)?.reason);
  };
  setMaxListeners(0, controller.signal, ...sources);
  for (const source of sources) source.addEventListener("abort", abort);
  if (sources.some(({ aborted }) => aborted)) abort();
  return controller.signal;
}
