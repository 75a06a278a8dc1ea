import { createHash } from "node:crypto";
import { canonicalJson } from "../core/canonical-json.js";

/** SHA-256 of the value's canonical JSON. Fingerprints are stored, so this can never change. */
export function fingerprint(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("hex");
}
