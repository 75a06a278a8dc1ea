import { resolve } from "node:path";
import { fingerprint } from "../base/fingerprint.js";
import type { Submission } from "../core/admission.js";
import type { InboxEntry } from "../inbox/entry.js";
import { activeTraceparent } from "./telemetry.js";

export function submissionOf(entry: InboxEntry, defaultCwd: string | null, origin: string): Submission {
  const fallbackCwd = defaultCwd ?? process.cwd();
  return {
    key: entry.key,
    conversation: entry.conversation,
    content: entry.content,
    // The cwd counts as written, so that the same inbox is the same from any folder.
    fingerprint: fingerprint([entry.conversation, entry.cwd, entry.content]),
    cwd: entry.cwd === null ? null : resolve(fallbackCwd, entry.cwd),
    defaultCwd,
    fallbackCwd,
    origin,
    priority: entry.priority,
    runAt: entry.runAt,
    meta: entry.meta,
    traceparent: entry.traceparent ?? activeTraceparent(),
  };
}
