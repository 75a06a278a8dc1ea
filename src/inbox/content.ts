// A prompt to ACP content blocks.
import type { ContentBlock } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { MAX_DEPTH, MAX_PROMPT_BYTES, MIB } from "./limits.js";
import { kindOf, quote, refusal } from "./refusal.js";

const TOO_LARGE =
  `the prompt is over ${MAX_PROMPT_BYTES / MIB} MiB as JSON, and the ACP SDK closes the connection on a ` +
  "line over 32 MiB: put the content in a file and send a resource_link to it";

/** JSON takes at most six bytes for a character, so text of this length need not be measured. */
const SURELY_SMALL = MAX_PROMPT_BYTES / 8;

const text = z.string({ error: "must be text" });
const resource = z
  .looseObject({ uri: text }, { error: "must be an object" })
  .refine((value) => typeof value.text === "string" || typeof value.blob === "string", {
    error: 'needs "text" or "blob"',
  });

/** Only what ACP v1 requires of each block. The optional fields are the agent's to judge. */
const block = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text }),
    z.object({ type: z.literal("image"), data: text, mimeType: text }),
    z.object({ type: z.literal("audio"), data: text, mimeType: text }),
    z.object({ type: z.literal("resource_link"), name: text, uri: text }),
    z.object({ type: z.literal("resource"), resource }),
  ],
  { error: "must be text, image, audio, resource_link or resource" },
);

/** Turns a prompt into content blocks that share nothing with the caller's value. */
export function parseContent(prompt: unknown): ContentBlock[] {
  const content: ContentBlock[] =
    typeof prompt === "string" ? [{ type: "text", text: prompt }] : copyBlocks(prompt).map(checkBlock);
  if (content.every((each) => each.type === "text" && each.text.trim() === "")) {
    throw refusal('"prompt" is empty');
  }
  const isShortText = typeof prompt === "string" && prompt.length <= SURELY_SMALL;
  if (!isShortText && isTooLarge(prompt, content)) throw refusal(TOO_LARGE);
  return content;
}

function isTooLarge(prompt: unknown, content: ContentBlock[]): boolean {
  // The JSON of a very long text could be longer than a string can be.
  if (typeof prompt === "string" && prompt.length > MAX_PROMPT_BYTES) return true;
  return Buffer.byteLength(JSON.stringify(content)) > MAX_PROMPT_BYTES;
}

function copyBlocks(prompt: unknown): unknown[] {
  if (prompt === null) return [];
  if (typeof prompt !== "object") {
    throw refusal(`"prompt" must be text or ACP content blocks, not ${kindOf(prompt)}`);
  }
  return copyJson(Array.isArray(prompt) ? prompt : [prompt], 1, { left: MAX_PROMPT_BYTES }) as unknown[];
}

function checkBlock(value: unknown, index: number): ContentBlock {
  const where = `block ${index + 1} of "prompt"`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw refusal(`${where} must be an object such as {"type": "text", "text": "..."}, not ${kindOf(value)}`);
  }
  const issue = block.safeParse(value).error?.issues[0];
  if (issue !== undefined) throw refusal(`${where}: ${quote(issue.path.join("."))} ${issue.message}`);
  // Not zod's output, which would drop the block's other fields.
  return value as ContentBlock;
}

/**
 * `JSON.stringify` would turn NaN into null and a Map into {} without a word. The budget is spent on a
 * low estimate of the size, so that the walk ends even if one object is shared many times over.
 */
function copyJson(value: unknown, depth: number, budget: { left: number }): unknown {
  budget.left -= typeof value === "string" ? value.length + 1 : 1;
  if (budget.left < 0) throw refusal(TOO_LARGE);
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value === 0 ? 0 : value;
  if (typeof value !== "object" || !(Array.isArray(value) || isPlain(value))) {
    throw refusal(`"prompt" holds ${nameOfNonJson(value)}, which JSON cannot carry`);
  }
  if (depth > MAX_DEPTH) {
    throw refusal(`"prompt" is nested more than ${MAX_DEPTH} levels deep, or contains itself`);
  }
  if (Array.isArray(value)) return Array.from(value, (item) => copyJson(item, depth + 1, budget));
  // To a TypeScript caller, an optional field that is undefined is one that is absent.
  const fields = Object.entries(value).filter(([, item]) => item !== undefined);
  for (const [name] of fields) budget.left -= name.length;
  return Object.fromEntries(fields.map(([name, item]) => [name, copyJson(item, depth + 1, budget)]));
}

/** Does not compare with `Object.prototype`, since a test runner's sandbox has its own. */
function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function nameOfNonJson(value: NonNullable<unknown> | undefined): string {
  if (typeof value === "number") return String(value);
  return typeof value === "object" ? `an instance of ${value.constructor?.name ?? "a class"}` : kindOf(value);
}
