import * as z from "zod";
import { AcpRetryError } from "../core/errors.js";

export const callable = z.custom((value) => typeof value === "function", "expected a function");

/** Parses what a caller gave, or throws `bad-input` with the path of the first fault. */
export function check<T>(schema: z.ZodType<T>, value: unknown, name: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new AcpRetryError(
    "bad-input",
    `${[name, ...(issue?.path ?? [])].map(String).join(".")}: ${issue?.message}`,
  );
}
