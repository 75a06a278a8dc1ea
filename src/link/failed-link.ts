import type { Fate, Link, LinkListener } from "./link.js";

/** A link that never came up. It reports that as any link reports its end: later, through `down`. */
export function failedLink(detail: Promise<string>, fate: Fate, listener: LinkListener): Link {
  const reported = detail.then((text) => listener.down({ cause: "start-failed", detail: text }));
  return {
    open: false,
    inputClosed: false,
    send: (): boolean => false,
    lastWords: (): string[] => [],
    stop: (): Promise<Fate> => reported.then(() => fate),
  };
}
