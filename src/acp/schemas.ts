// What we read from an ACP v1 agent. Only the fields that we use are named, and an optional field of the
// wrong shape counts as missing, so that one oddity does not cost us the rest of a message.
import { z } from "zod";

function optional<T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> {
  return schema.optional().catch(undefined);
}

const flag = z.boolean().catch(false);
const offered = optional(z.object({})).transform((value) => value !== undefined);

export const initializeResult = z.object({
  protocolVersion: z.number(),
  agentCapabilities: optional(
    z.object({
      loadSession: flag,
      promptCapabilities: optional(z.object({ image: flag, audio: flag, embeddedContext: flag })),
      mcpCapabilities: optional(z.object({ http: flag, sse: flag })),
      sessionCapabilities: optional(z.object({ resume: offered, close: offered })),
    }),
  ),
  authMethods: z.array(z.object({ id: z.string(), type: optional(z.string()) })).catch([]),
});
export type Greeting = z.infer<typeof initializeResult>;

const choice = z.object({ value: z.string() });
const configOption = z.object({
  id: z.string(),
  category: optional(z.string()),
  currentValue: optional(z.union([z.string(), z.boolean()])),
  options: optional(z.array(z.union([choice, z.object({ options: z.array(choice) })]))),
});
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

export const promptResult = z.object({ stopReason: z.string() });

const toolFields = {
  toolCallId: optional(z.string()),
  title: optional(z.string()),
  kind: optional(z.string()),
  status: optional(z.enum(["pending", "in_progress", "completed", "failed"])),
  rawInput: z.unknown().optional(),
};
const toolCall = z.object(toolFields);
export type ToolFields = z.infer<typeof toolCall>;

export const sessionNotification = z.object({
  sessionId: z.string(),
  update: z.object({
    sessionUpdate: z.string(),
    content: optional(z.object({ type: z.string(), text: optional(z.string()) })),
    messageId: optional(z.string()),
    currentModeId: optional(z.string()),
    configOptions: optional(z.array(configOption)),
    ...toolFields,
  }),
});
export type Update = z.infer<typeof sessionNotification>["update"];

export const sessionRequest = z.object({ sessionId: z.string() });

export const permissionRequest = z.object({
  toolCall: toolCall.catch({}),
  options: z
    .array(optional(z.object({ optionId: z.string(), kind: z.string() })))
    .catch([])
    .transform((options) => options.filter((option) => option !== undefined)),
});
export type PermissionAsk = z.infer<typeof permissionRequest>;

export const readRequest = z.object({ path: z.string() });
export const writeRequest = z.object({ path: z.string(), content: z.string() });
export const createTerminalRequest = z.object({ command: z.string(), args: z.array(z.string()).nullish() });
export const terminalRequest = z.object({ sessionId: z.string(), terminalId: z.string() });
