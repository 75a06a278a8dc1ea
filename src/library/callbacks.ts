import { messageOf } from "../core/errors.js";

export type Warn = (message: string) => void;

export function warnerOf({ onWarning }: { readonly onWarning?: Warn | undefined }): Warn {
  const emit: Warn = (message) => process.emitWarning(message, "AcpRetryWarning");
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
