// The Markdown tables.
import { KINDS, STAGES } from "./schedule.mjs";
import { tally } from "./tally.mjs";

function markdown(lines) {
  const cells = lines.map((line) => line.map((cell) => cell.toLocaleString("en-US")));
  const widths = cells[0].map((_, at) => Math.max(...cells.map((line) => line[at].length)));
  const rule = widths.map((width, at) => (at === 0 ? "-".repeat(width) : ":".padStart(width, "-")));
  const pad = (cell, at) => (at === 0 ? cell.padEnd(widths[at]) : cell.padStart(widths[at]));
  return [cells[0], rule, ...cells.slice(1)].map((line) => `| ${line.map(pad).join(" | ")} |`).join("\n");
}

/** Over the prompts of the first `faults` faults. */
export function resultTable(results, faults) {
  const rows = results.map(({ title, outcomes }) => {
    const counts = tally(outcomes.filter(({ index }) => index < faults));
    return [
      title,
      counts.faults,
      counts.lost,
      counts.twice,
      counts.held,
      counts.completed,
      counts.unanswered,
    ];
  });
  const head = ["Client", "Faults", "Lost", "Acted twice", "Held", "Completed", "of which unanswered"];
  return markdown([head, ...rows]);
}

/** By "kind" or by "stage". A prompt with no fault counts under the fault before it. */
export function heldTable(results, by) {
  const columns = by === "kind" ? Object.keys(KINDS) : STAGES;
  const rows = results.map(({ title, outcomes }) => {
    const columnOf = new Map(outcomes.flatMap(({ index, fault }) => (fault ? [[index, fault[by]]] : [])));
    const cells = columns.map((column) => {
      const { held, faults } = tally(outcomes.filter(({ index }) => columnOf.get(index) === column));
      return `${held} of ${faults}`;
    });
    return [title, ...cells];
  });
  return markdown([[`Held, by ${by} of fault`, ...columns], ...rows]);
}

export function outageTable(results) {
  const rows = results.map(({ title, answer, sends, outcomes }) => {
    const { lost, twice, held, completed } = tally(outcomes);
    return [`${title}: ${answer}`, sends, lost, twice, held, completed];
  });
  return markdown([["Client", "Sends in the outage", "Lost", "Acted twice", "Held", "Completed"], ...rows]);
}
