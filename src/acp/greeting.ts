// An agent's answer to `initialize`, in the same terms for v1 and v2.
import * as z from "zod";
import { fieldsOf } from "../core/fields.js";
import type { Witness } from "../core/model.js";
import { EXTENSION_VERSION, metaIn } from "./extension.js";
import { optional } from "./schemas.js";

export interface Greeting {
  readonly protocol: number;
  readonly name?: string | undefined;
  readonly ledger: string | null;
  /** Undefined if it does not report its actions. */
  readonly witness?: Witness | undefined;
  readonly canLoad: boolean;
  readonly canResume: boolean;
  readonly canClose: boolean;
  /** By the name of the capability, such as `image` or `http`. */
  readonly takes: Readonly<Record<string, unknown>>;
  readonly mcp: Readonly<Record<string, unknown>>;
  /** Those that work without a terminal. The spec forbids logging in with the others. */
  readonly loginMethods: readonly string[];
}

const offers = z.record(z.string(), z.unknown()).catch({});
const ledgerCapability = z.object({ version: z.literal(EXTENSION_VERSION), ledgerId: z.string().min(1) });
const method = z.object({
  id: optional(z.string()),
  methodId: optional(z.string()),
  type: optional(z.string()),
});

const result = z.object({
  protocolVersion: z.number(),
  agentInfo: optional(z.object({ name: z.string() })),
  info: optional(z.object({ name: z.string() })),
  authMethods: z.array(method).catch([]),
  agentCapabilities: optional(
    z.looseObject({
      loadSession: z.boolean().catch(false),
      promptCapabilities: offers,
      mcpCapabilities: offers,
      sessionCapabilities: offers,
    }),
  ),
  capabilities: optional(z.looseObject({ session: optional(z.object({ prompt: offers, mcp: offers })) })),
});

/** Null if it is not ACP. */
export function readGreeting(value: unknown): Greeting | null {
  const { data } = result.safeParse(value);
  if (data === undefined) return null;
  const { protocolVersion: protocol, agentCapabilities: v1, capabilities: v2 } = data;
  const extension = fieldsOf(metaIn(protocol >= 2 ? v2 : v1));
  const { data: ledger } = ledgerCapability.safeParse(extension);
  const hasActions =
    extension.actions === true && (extension.version ?? EXTENSION_VERSION) === EXTENSION_VERSION;
  const witness: Witness = { state: extension.provesActions ? "unproven" : "live" };
  const common = {
    protocol,
    name: (data.info ?? data.agentInfo)?.name,
    ledger: ledger?.ledgerId ?? null,
    witness: hasActions ? witness : undefined,
    loginMethods: data.authMethods.flatMap(({ id, methodId, type }) =>
      type === "terminal" ? [] : (methodId ?? id ?? []),
    ),
  };
  // In v2 every agent that has sessions can resume, replay and close them.
  if (protocol >= 2) {
    const { prompt: takes = {}, mcp = {} } = v2?.session ?? {};
    return { ...common, canLoad: true, canResume: true, canClose: true, takes, mcp };
  }
  return {
    ...common,
    canLoad: v1?.loadSession === true,
    canResume: Boolean(v1?.sessionCapabilities.resume),
    canClose: Boolean(v1?.sessionCapabilities.close),
    takes: v1?.promptCapabilities ?? {},
    mcp: { stdio: true, ...v1?.mcpCapabilities },
  };
}
