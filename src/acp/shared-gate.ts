import { setMaxListeners } from "node:events";
import type { Request, RequestGate } from "../core/agent-client.js";

/**
 * Rules on a request that may be the work of any of several turns. It gets the user's policy like any other. No
 * turn's journal names it, but each turn notes that it may have acted unseen, or may have been denied.
 */
export function sharedGate(gates: readonly RequestGate[]): RequestGate {
  const each = <T>(
    request: Request,
    rule: (gate: RequestGate, request: Request) => Promise<T>,
  ): Promise<T[]> => Promise.all(gates.map((gate) => rule(gate, { ...request, unattributed: true })));
  const closer = new AbortController();
  for (const { closing } of gates) {
    const check = (): void => (gates.every((gate) => gate.closing.aborted) ? closer.abort() : undefined);
    setMaxListeners(0, closing);
    closing.addEventListener("abort", check);
    check();
  }
  const vetter = gates.find(({ approvals }) => approvals !== null)?.approvals ?? null;
  return {
    key: "",
    closing: closer.signal,
    isGuarded: gates.some(({ isGuarded }) => isGuarded),
    // An answer belongs to one prompt, so no turn stores a question about this. Any of them can apply the rules.
    approvals: vetter && {
      vet: (request, ...rest) => vetter.vet({ ...request, unattributed: true }, ...rest),
    },
    bars: async (request) => {
      const bars = await each(request, (gate, shared) => gate.bars(shared));
      if (!bars.includes(true)) return false;
      // It is a repeat only for the turn whose guard says so. For any other it is work that is left undone.
      const unwanted = `"${request.title}" was denied, as it may have been a repeat in another conversation`;
      const others = gates.filter((_, at) => !bars[at]);
      await Promise.all(others.map((gate) => gate.deny({ ...request, unattributed: true }, unwanted)));
      return true;
    },
    grant: async (request, always) =>
      (await each(request, (gate, shared) => gate.grant(shared, always))).includes(true),
    deny: async (request, unwanted) =>
      void (await each(request, (gate, shared) => gate.deny(shared, unwanted))),
    withdraw: async (request) => void (await each(request, (gate, shared) => gate.withdraw(shared))),
    owing: (answer) => gates.reduce((owed, gate) => gate.owing(owed), answer),
  };
}
