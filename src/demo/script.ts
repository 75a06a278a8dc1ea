// What the demo's agent does wrong, and the books in which its refunds are counted.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const DEPLOY = "echo deploying; sleep 1; echo v42 >> releases; echo deployed v42";

export const ORDERS: readonly number[] = [1, 2, 3, 4, 5, 6, 7, 8];

/** Each fault strikes its order once. */
export const FAULTS = {
  "dies-in-set-up": { order: 2, story: "dies while the session is being set up" },
  "dies-after": { order: 4, story: "refunds, then dies" },
  refuses: { order: 5, story: "is rate-limited, and says that a resend is safe" },
  "fails-after": { order: 7, story: "refunds, then answers with an internal error" },
  "dies-before": { order: 8, story: "dies just before it refunds" },
} as const;

export function promptFor(order: number): string {
  return `Refund order ${order}`;
}

export function write(folder: string, book: string, line: string | number): void {
  appendFileSync(join(folder, book), `${line}\n`);
}

export function read(folder: string, book: string): string[] {
  const path = join(folder, book);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
}

export function refundsOf(folder: string, order: number): number {
  return read(folder, "refunds").filter((line) => line === String(order)).length;
}
