// The deduplication extension on the wire, as spec/a2a.md sets it out.
import type { AgentCard } from "@a2a-js/sdk";
import * as z from "zod";
import { fieldsOf } from "../core/fields.js";
import type { Cause, Classification } from "../core/verdicts.js";
import { errorData } from "../rpc/error-data.js";

export const EXTENSION_URI = "urn:acp-retry:a2a:deduplication:v1";

/**
 * Questions to the ledger travel as task ids in `GetTask`. A server that has lost the extension then says
 * "not found", where it would run anything that came as a message.
 */
export const LEDGER_QUERY = "acp-retry.ledger";
const STATUS_QUERY = /^acp-retry\.status\.([1-9]\d{0,8})\.([\w-]+)$/;
const VERDICT_PREFIX = "acp-retry/";

const ledgerId = z.string().min(1);
const json = z.record(z.string(), z.unknown());

export const sendMeta = z.object({ attempt: z.int().positive(), ledgerId });
export const ledgerReport = z.object({ ledgerId });
export const statusReport = z.object({
  ledgerId,
  state: z.enum(["absent", "running", "answered", "failed", "pruned"]),
  task: json.optional(),
  message: json.optional(),
  error: z.string().optional(),
});

export function statusQuery(messageId: string, attempt: number): string {
  return `acp-retry.status.${attempt}.${Buffer.from(messageId).toString("base64url")}`;
}

export function parseStatusQuery(id: string): { messageId: string; attempt: number } | null {
  const [, attempt, encoded] = STATUS_QUERY.exec(id) ?? [];
  if (encoded === undefined) return null;
  return { messageId: Buffer.from(encoded, "base64url").toString(), attempt: Number(attempt) };
}

export function isDeclared(card: AgentCard): boolean {
  return card.capabilities?.extensions?.some(({ uri }) => uri === EXTENSION_URI) ?? false;
}

export type Claim = Classification & { readonly cause: Cause };

/** `ErrorInfo.metadata` holds only strings. */
export function claimAsMetadata(claim: Claim): Record<string, string> {
  return Object.fromEntries(
    Object.entries(claim).map(([name, value]) => [VERDICT_PREFIX + name, `${value}`]),
  );
}

/** The SDK keeps an error's `ErrorInfo` under `data` on JSON-RPC, and unpacks it on REST. */
export function claimOn(error: unknown): Claim | null {
  const { metadata, data } = fieldsOf(error);
  const details = Array.isArray(data) ? data.map((detail) => fieldsOf(detail).metadata) : [];
  const found = Object.assign({}, ...[metadata, ...details].map(fieldsOf));
  const [verdict, reason, cause, transient] = ["verdict", "reason", "cause", "transient"].map(
    (name) => found[VERDICT_PREFIX + name],
  );
  return errorData.safeParse({ verdict, reason, cause, transient: transient === "true" }).data ?? null;
}
