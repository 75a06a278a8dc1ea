/** Facts about an agent that the user may state. Each is withdrawn for good once the agent is seen to break it. */
const ASSUMPTIONS = {
  "records-before-acting": "The prompt is in the session's loadable history before any action.",
  "asks-before-acting": "The agent causes no side effect without a grant from its client.",
  "v2-conformant": "On v2, an error answer means not inserted, and `idempotencyKey` is honoured.",
  "stops-with-run": "The agent and its commands end when the container of the run that started them does.",
} as const;

export type Assumption = keyof typeof ASSUMPTIONS;

export const ASSUMPTION_NAMES = Object.keys(ASSUMPTIONS) as Assumption[];

/** Those that a drill can test. The other is about the place where the agent runs. */
export type AgentAssumption = Exclude<Assumption, "stops-with-run">;

export const AGENT_ASSUMPTIONS = ASSUMPTION_NAMES.filter(
  (name) => name !== "stops-with-run",
) as AgentAssumption[];
