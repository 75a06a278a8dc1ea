// What we read from an ACP agent, in v1 or v2. Only the fields that we use are named, and an optional field of the
// wrong shape counts as missing, so that one oddity does not cost us the rest of a message.
import * as z from "zod";
import type { ActionResult } from "../core/actions.js";
import { fieldsOf } from "../core/fields.js";

export function optional<T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> {
  return schema.optional().catch(undefined);
}

const choice = z.object({ value: z.string() });
const configOption = z
  .object({
    id: optional(z.string()),
    configId: optional(z.string()),
    category: optional(z.string()),
    currentValue: optional(z.union([z.string(), z.boolean()])),
    options: optional(z.array(z.union([choice, z.object({ options: z.array(choice) })]))),
  })
  .transform(({ id, configId, ...option }) => ({ ...option, id: configId ?? id ?? "" }));
export type ConfigOption = z.infer<typeof configOption>;

export const sessionState = z
  .object({
    sessionId: optional(z.string().min(1)),
    modes: optional(
      z.object({ currentModeId: z.string(), availableModes: z.array(z.object({ id: z.string() })) }),
    ),
    configOptions: optional(z.array(configOption)),
  })
  .catch({});
export type SessionState = z.infer<typeof sessionState>;

const block = z.object({ type: z.string(), text: optional(z.string()) });
const content = optional(z.union([block, z.array(z.looseObject(block.shape))]));

export function textOf(blocks: z.infer<typeof content>): string {
  return Array.isArray(blocks) ? blocks.map(({ text }) => text ?? "").join("") : (blocks?.text ?? "");
}

/** The last two are v2's. A cancelled call, like a failed one, may have acted first. */
const STATUSES = {
  pending: "pending",
  in_progress: "in_progress",
  completed: "completed",
  failed: "failed",
  paused: "in_progress",
  cancelled: "failed",
} as const;

const toolFields = {
  toolCallId: optional(z.string()),
  title: optional(z.string()),
  kind: optional(z.string()),
  status: optional(
    z.enum(Object.keys(STATUSES) as (keyof typeof STATUSES)[]).transform((status) => STATUSES[status]),
  ),
  content,
  rawInput: z.unknown().optional(),
};
const toolCall = z.object(toolFields);
export type ToolFields = z.infer<typeof toolCall>;

const sessionNotification = z.object({
  sessionId: z.string(),
  update: z.object({
    sessionUpdate: z.string(),
    messageId: optional(z.string()),
    currentModeId: optional(z.string()),
    configOptions: optional(z.array(configOption)),
    ...toolFields,
  }),
});
export type Update = z.infer<typeof sessionNotification>["update"];

/** A chunk of text is nearly all that an agent sends, so it is spared the schema's many optional fields. */
export function readNotification(params: unknown): z.infer<typeof sessionNotification> | undefined {
  const { sessionId, update } = fieldsOf(params);
  const { sessionUpdate, messageId, content } = fieldsOf(update);
  const { type, text } = fieldsOf(content);
  if (
    sessionUpdate === "agent_message_chunk" &&
    type === "text" &&
    typeof text === "string" &&
    typeof sessionId === "string"
  ) {
    return {
      sessionId,
      update: {
        sessionUpdate,
        messageId: typeof messageId === "string" ? messageId : undefined,
        content: { type, text },
      },
    };
  }
  return sessionNotification.safeParse(params).data;
}

const subject = z.object({
  toolCall: optional(toolCall),
  toolCallId: optional(z.string()),
  command: optional(z.string()),
  cwd: optional(z.string()),
});

/** v2 asks about a subject, which need not be a tool call. Either way it is read as one. */
export const permissionRequest = z
  .object({
    toolCall: optional(toolCall),
    title: optional(z.string()),
    subject: optional(subject),
    options: z.array(optional(z.object({ optionId: z.string(), kind: z.string() }))).catch([]),
  })
  .transform(({ toolCall, title, subject, options }) => {
    const { toolCallId, command, cwd } = subject ?? {};
    const other: ToolFields =
      command === undefined
        ? { toolCallId, title }
        : { toolCallId, title: command, kind: "execute", rawInput: { command, cwd } };
    return {
      toolCall: toolCall ?? subject?.toolCall ?? other,
      options: options.filter((each) => each !== undefined),
    };
  });
export type PermissionAsk = z.infer<typeof permissionRequest>;

export const readRequest = z.object({ path: z.string() });
export const writeRequest = z.object({ path: z.string(), content: z.string() });
export const createTerminalRequest = z.object({
  command: z.string(),
  args: z.array(z.string()).nullish(),
  cwd: z.unknown().optional(),
});
export const terminalRequest = z.object({ sessionId: z.string(), terminalId: z.string() });

/** The messages of the action boundary. A call of no known kind counts as one that writes. */
export const actionRequest = z.object({
  sessionId: z.string(),
  toolCallId: z.string(),
  kind: z.string().catch("other"),
  title: z.string().catch("a tool call"),
  input: z.unknown().default(null),
  cwdIsImplied: z.boolean().optional().catch(undefined),
});
export const actionResult = z
  .object({
    sessionId: z.string(),
    toolCallId: z.string(),
    status: z.enum(["completed", "failed", "not-run"]),
    exitCode: optional(z.int()),
    output: optional(z.string()),
  })
  .transform(
    ({ exitCode, output, ...result }): ActionResult => ({
      ...result,
      ...(exitCode !== undefined && { exitCode }),
      ...(output !== undefined && { output }),
    }),
  );
export const witnessReport = z.object({
  live: z.boolean().exactOptional(),
  reason: z.string().exactOptional(),
  covered: z.string().exactOptional(),
});
