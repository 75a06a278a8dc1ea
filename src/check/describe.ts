// A report, as people read it.
import { shellWord } from "../base/shell-word.js";
import type { DrillResult, Report, Standing } from "./report.js";

const NAME_WIDTH = 24;
const OUTCOME_WIDTH = "inconclusive".length;

const STANDINGS: Readonly<Record<Standing, string>> = {
  refuted: "refuted: do not assume it",
  "not-refuted": "not refuted, which does not prove it",
  untested: "untested",
};

export function describeDrill({ name, outcome, seen }: DrillResult): string {
  return `${name.padEnd(NAME_WIDTH)} ${outcome.padEnd(OUTCOME_WIDTH)}  ${seen.replace(/\s*\n\s*/g, " ")}`;
}

/** What follows the drills' own lines. */
export function describeFindings(report: Report): string {
  const { target, protocol, extension, assumptions, flags } = report;
  return [
    "",
    `${target} speaks ${protocol}, ${extension ? "with" : "without"} the retry-safety extension.`,
    ...(isA2a(report) ? [] : Object.entries(assumptions)).map(
      ([name, view]) => `  ${name.padEnd(NAME_WIDTH - 2)} ${STANDINGS[view]}`,
    ),
    "",
    conclusionOf(report),
    ...(flags.length === 0 ? [] : [`Suggested flags: ${flags.map(shellWord).join(" ")}`]),
  ].join("\n");
}

/** Its agents take no assumptions, and what is counted is their tasks. */
function isA2a({ protocol }: Report): boolean {
  return protocol?.startsWith("A2A") ?? false;
}

function conclusionOf(report: Report): string {
  const { outcome, drills, extension } = report;
  const named = (wanted: DrillResult["outcome"]): string =>
    drills.flatMap((drill) => (drill.outcome === wanted ? drill.name : [])).join(", ");
  switch (outcome) {
    case "failed":
      return `It breaks what it advertises (${named("failed")}). Until that is mended, a prompt can run twice or be lost.`;
    case "unreachable":
      return "The check was cut short, as the agent could not be reached.";
    case "inconclusive":
      if (isA2a(report)) return "Inconclusive: the agent made no task and gave no reply.";
      return "Inconclusive: no effect was seen. The agent needs a working model, a shell, and this machine's temporary folder.";
    case "passed": {
      const open = named("inconclusive");
      const rest = open === "" ? "" : ` These showed nothing either way: ${open}.`;
      if (isA2a(report))
        return `No drill failed.${rest} ${extension ? "A lost message is resent by itself." : "A message is resent only on proof, and held if it cannot be found."}`;
      return `No drill failed.${rest} Add --verify to a run wherever your own system can tell what was done.`;
    }
  }
}
