// What a check found, in terms that owe nothing to the protocol that was drilled.
import { AGENT_ASSUMPTIONS, type AgentAssumption } from "../core/assumptions.js";

/**
 * - `passed`: the agent did as it should.
 * - `refuted`: it did what it is free to do, and what rules out an assumption.
 * - `failed`: it broke a promise that it advertises.
 * - `observed`: it promises nothing here, and this is what it did.
 * - `inconclusive`: the drill ran, and shows nothing either way.
 * - `skipped`: the drill cannot be run on this target.
 */
export type Outcome = "passed" | "refuted" | "failed" | "observed" | "inconclusive" | "skipped";

export interface DrillResult {
  readonly name: string;
  readonly outcome: Outcome;
  readonly seen: string;
}

/** No drill can prove an assumption, so the best that one can be is `not-refuted`. */
export type Standing = "refuted" | "not-refuted" | "untested";

export interface Report {
  readonly target: string;
  /** Such as "ACP 1" or "A2A 1.0". Null, like `extension`, if the agent never answered. */
  readonly protocol: string | null;
  readonly extension: boolean | null;
  readonly outcome: "passed" | "failed" | "inconclusive" | "unreachable";
  /** Why the agent could not be reached. */
  readonly error: string | null;
  readonly drills: readonly DrillResult[];
  readonly assumptions: Readonly<Record<AgentAssumption, Standing>>;
  /** The words to add to `run`. */
  readonly flags: readonly string[];
}

export interface Sighting extends Omit<DrillResult, "name"> {
  /** For each assumption that the drill put to the test, whether the agent kept to it. */
  readonly kept?: Partial<Record<AgentAssumption, boolean>>;
}

export function standingsIn(sightings: readonly Sighting[]): Record<AgentAssumption, Standing> {
  const standingOf = (name: AgentAssumption): Standing => {
    const tests = sightings.map(({ kept }) => kept?.[name]);
    if (tests.includes(false)) return "refuted";
    return tests.includes(true) ? "not-refuted" : "untested";
  };
  const entries = AGENT_ASSUMPTIONS.map((name) => [name, standingOf(name)]);
  return Object.fromEntries(entries) as Record<AgentAssumption, Standing>;
}

/** `acted`: some drill's effect was seen. An agent that does nothing does nothing twice, which is no pass. */
export function outcomeOf(
  drills: readonly DrillResult[],
  error: string | null,
  acted: boolean,
): Report["outcome"] {
  if (drills.some(({ outcome }) => outcome === "failed")) return "failed";
  if (error !== null) return "unreachable";
  return acted ? "passed" : "inconclusive";
}
