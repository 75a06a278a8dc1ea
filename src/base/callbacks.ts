import { messageOf } from "../core/errors.js";
import { oneLine } from "../core/harmless.js";

export type Warn = (message: string) => void;

export function warnerOf({ onWarning }: { readonly onWarning?: Warn | undefined }): Warn {
  // Node prints it as it is, and it may quote an agent.
  const emit: Warn = (message) => process.emitWarning(oneLine(message), "AcpRetryWarning");
  return onWarning === undefined ? emit : guarded("onWarning", onWarning, emit);
}

/** A caller's callback must not be able to break a delivery, by throwing or by rejecting. */
export function guarded<A extends unknown[]>(
  name: string,
  callback: (...args: A) => unknown,
  warn: Warn,
): (...args: A) => void {
  const report = (error: unknown): void => warn(`${name} threw: ${messageOf(error)}`);
  return (...args) => {
    try {
      const result = callback(...args);
      if (result instanceof Promise) result.catch(report);
    } catch (error) {
      report(error);
    }
  };
}
