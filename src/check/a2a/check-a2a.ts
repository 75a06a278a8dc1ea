// Runs the drills on an A2A agent.
import type { Endpoint } from "../../a2a/endpoint.js";
import { failureOf } from "../../a2a/failures.js";
import { LinkError, StatusError } from "../../a2a/http.js";
import { Remote } from "../../a2a/remote.js";
import { ledgerOf } from "../../a2a/search.js";
import { AgentFault } from "../../core/agent-client.js";
import { type DrillResult, outcomeOf, type Report, type Sighting, standingsIn } from "../report.js";
import { Bench } from "./bench.js";
import { DRILLS } from "./drills.js";

export interface Setup {
  readonly endpoint: Endpoint;
  readonly turnMs: number;
  readonly signal: AbortSignal;
}

/** Gives null if it was interrupted. */
export async function checkA2a(setup: Setup, onDrill: (drill: DrillResult) => void): Promise<Report | null> {
  const { endpoint, turnMs, signal } = setup;
  const drills: DrillResult[] = [];
  let remote: Remote | null = null;
  let bench: Bench | null = null;
  let error: string | null = null;
  try {
    remote = await Remote.open(endpoint, signal);
    bench = new Bench(remote, remote.declaresLedger ? await ledgerOf(remote, signal) : null, turnMs, signal);
    for (const [name, drill] of Object.entries(DRILLS)) {
      const result = { name, ...(await run(drill, bench)) };
      signal.throwIfAborted();
      drills.push(result);
      onDrill(result);
    }
  } catch (thrown) {
    error = thrown instanceof AgentFault ? thrown.message : failureOf(thrown, "a request", endpoint).detail;
  }
  await bench?.close();
  if (signal.aborted) return null;
  return {
    target: endpoint.name,
    protocol: remote && `A2A ${remote.version}`,
    extension: remote?.declaresLedger ?? null,
    outcome: outcomeOf(drills, error, bench?.answered ?? false),
    ...{ error, drills, assumptions: standingsIn([]), flags: [] },
  };
}

/** An error of the agent's own spoils one drill. One of the link or of a gateway would spoil them all. */
async function run(drill: (bench: Bench) => Promise<Sighting>, bench: Bench): Promise<Sighting> {
  try {
    return await drill(bench);
  } catch (error) {
    if (error instanceof LinkError || error instanceof StatusError) throw error;
    return { outcome: "inconclusive", seen: bench.describe(error, "a request") };
  }
}
