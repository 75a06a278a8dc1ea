// What an agent says of tokens and money.
import * as z from "zod";
import { fieldsOf } from "../core/fields.js";
import type { Cost, Usage } from "../core/spending.js";

const cost = z.object({ amount: z.number().nonnegative(), currency: z.string().regex(/^\P{C}{1,40}$/u) });
const tokens = z.number().nonnegative();
const PARTS = ["thoughtTokens", "cachedReadTokens", "cachedWriteTokens"] as const;
const usage = z.object({ inputTokens: tokens, outputTokens: tokens, totalTokens: tokens.nullish() });

/** The session's running total, from a `usage_update`. */
export function costIn(update: unknown): Cost | undefined {
  return cost.safeParse(fieldsOf(update).cost).data;
}

/** The turn's own tokens, from the message that ends it. Gemini CLI has them in its `_meta`. */
export function usageIn(given: unknown, meta: unknown): Usage | undefined {
  if (given === undefined && meta === undefined) return undefined;
  const gemini = fieldsOf(fieldsOf(fieldsOf(meta).quota).token_count);
  const fields = fieldsOf(given ?? { inputTokens: gemini.input_tokens, outputTokens: gemini.output_tokens });
  const read = usage.safeParse(fields).data;
  if (read === undefined) return undefined;
  const parts = PARTS.filter((name) => tokens.safeParse(fields[name]).success);
  return {
    ...read,
    totalTokens: read.totalTokens ?? read.inputTokens + read.outputTokens,
    ...Object.fromEntries(parts.map((name) => [name, fields[name]])),
  };
}
