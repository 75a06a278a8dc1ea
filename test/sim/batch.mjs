// Plays a range of seeds. Results of ranges add up, so a long run can be made in parts.
import { FAULTS, TRAITS } from "./scenario.mjs";
import { playSchedule } from "./schedule.mjs";

const named = (group, names) => names.map((name) => `${group}:${name}`);

/** What a batch must come across, or its silence means little. */
export const EXPECTED = [
  ...named("fault", Object.keys(FAULTS)),
  ...Object.entries(TRAITS).flatMap(([name, choices]) => named(name, [...new Set(choices)])),
  ...named("reason", ["not-sent", "ledger-absent", "agent-rejected", "replay-absent", "verified"]),
  ...named("reason", ["acknowledged", "activity-seen", "replay-present", "no-evidence"]),
  ...named("state", ["completed", "cancelled", "rejected", "in-doubt", "interrupted", "queued"]),
  ...named("order", ["cancel", "resend", "continue", "done", "drop", "prune"]),
  ...named("editor", ["end_turn", "cancelled", "safe-to-resend", "possibly-incorporated", "incorporated"]),
  ...named("event", [
    "follow-up",
    "held-rejoined",
    "follow-up-by-default",
    "action-refused",
    "kept-result",
    "outage-alone",
  ]),
];

/** `until` ends it at the first violation that it accepts. */
export async function playBatch(from, seeds, { until = () => false, focus, bug } = {}) {
  const began = process.cpuUsage();
  const counts = {};
  const violations = [];
  let schedules = 0;
  while (schedules < seeds && !violations.some(until)) {
    const seed = from + schedules++;
    const violation = await playSchedule(seed, { counts, focus, bug });
    if (violation !== null) violations.push({ seed, ...violation });
  }
  const { user, system } = process.cpuUsage(began);
  return { from, schedules, cpuMs: Math.round((user + system) / 1_000), violations, counts };
}

export function sum(results) {
  const total = { schedules: 0, cpuMs: 0, violations: [], counts: {} };
  for (const { schedules, cpuMs, violations, counts } of results) {
    total.schedules += schedules;
    total.cpuMs += cpuMs;
    total.violations.push(...violations);
    for (const [name, count] of Object.entries(counts))
      total.counts[name] = (total.counts[name] ?? 0) + count;
  }
  total.counts = Object.fromEntries(Object.entries(total.counts).sort(([a], [b]) => (a < b ? -1 : 1)));
  return total;
}
