import type { ApprovalEvent } from "../core/approvals.js";
import type { TimelineEvent } from "../core/model.js";
import { EVIDENCE } from "../core/verdicts.js";
import { oneLine, withFlags } from "./terminal.js";

const FINDINGS = {
  present: "the prompt is in it",
  absent: "the prompt is not in it, which does not prove that the agent never acted",
  unclear: "it does not show whether the prompt is there",
} as const;

export function describeEvent(event: TimelineEvent): string {
  switch (event.type) {
    case "stored":
      return "stored";
    case "attempt":
      return `attempt ${event.number}${event.followUp ? " (a follow-up)" : ""}, in session ${oneLine(event.sessionId)}`;
    case "ledger":
      return event.state === "foreign"
        ? "the ledger that it went to is not there"
        : `the ledger says: ${event.state}`;
    case "search":
      return event.found
        ? "looked among the agent's tasks, and found it"
        : "looked among the agent's tasks: not found, which does not prove that it never ran";
    case "verified":
      return `verify says: ${event.answer}${event.note === undefined ? "" : `: ${oneLine(event.note)}`}`;
    case "unknown-request":
      return `refused a request that acp-retry does not know: ${oneLine(event.method)}`;
    case "stopped":
      return `stopped what still ran after the turn's end: ${oneLine(event.work.join("; "))}`;
    case "in-doubt":
      return `it cannot go on by itself: ${oneLine(event.why)}`;
    case "evidence":
      return `evidence ${event.reason}: ${EVIDENCE[event.reason].meaning}`;
    case "failure":
      return `${event.cause}: ${oneLine(withFlags(event.detail))}`;
    case "action":
      if (event.boundary === "covered")
        return `the call ${oneLine(event.id)} acts only through witnessed calls`;
      return `${oneLine(event.kind)} ${event.status}: ${oneLine(event.title)}${event.exitCode === undefined ? "" : ` (exit code ${event.exitCode})`}`;
    case "replay":
      return `read the session's replay: ${FINDINGS[event.finding]}`;
    case "state":
      return `now ${event.state}`;
    case "resolved":
      return `resolved by the user: ${event.resolution}`;
    case "approval":
      return describeApproval(event);
    case "cancel-requested":
      return "cancel requested by the user";
  }
}

function describeApproval(event: ApprovalEvent): string {
  const title = oneLine(event.title);
  if ("by" in event) return `${event.step} by ${oneLine(event.by)}: ${title}`;
  const what = event.step === "asked" ? `asked for approval ${event.id}` : `approval ${event.id} lapsed`;
  return `${what}, as ${oneLine(event.why)}: ${title}`;
}
