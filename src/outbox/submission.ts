import { createHash } from "node:crypto";
import { resolve } from "node:path";
import type { Submission } from "../core/admission.js";
import type { InboxEntry } from "../inbox/entry.js";

export function submissionOf(entry: InboxEntry, defaultCwd: string | null, origin: string): Submission {
  const fallbackCwd = defaultCwd ?? process.cwd();
  return {
    key: entry.key,
    conversation: entry.conversation,
    content: entry.content,
    fingerprint: fingerprintOf(entry),
    cwd: entry.cwd === null ? null : resolve(fallbackCwd, entry.cwd),
    defaultCwd,
    fallbackCwd,
    origin,
  };
}

/**
 * Stored, so it can never change: SHA-256 of the JSON of [conversation, cwd, blocks], with each object's
 * fields sorted. The cwd counts as written, so that the same inbox is the same from any folder.
 */
function fingerprintOf({ conversation, cwd, content }: InboxEntry): string {
  const canonical = JSON.stringify([conversation, cwd, content], (_name, value: unknown) =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
  return createHash("sha256").update(canonical).digest("hex");
}
