// The verdict that an error carries on the wire, in ACP and in A2A alike.
import * as z from "zod";
import { CAUSES, type Cause, EVIDENCE, type Reason, VERDICTS, type Verdict } from "../core/verdicts.js";

export const errorData = z.object({
  verdict: z.enum(Object.keys(VERDICTS) as Verdict[]),
  reason: z.enum(Object.keys(EVIDENCE) as Reason[]),
  cause: z.enum(Object.keys(CAUSES) as Cause[]),
  transient: z.boolean().describe("Whether the same call may work later, unaided."),
  retryAfterMs: z.number().nonnegative().optional(),
  mayGoOn: z.boolean().optional().describe("What the turn started was not seen to stop."),
  stderr: z.array(z.string()).optional().describe("The last lines of an agent that died."),
});
export type ErrorData = z.infer<typeof errorData>;
