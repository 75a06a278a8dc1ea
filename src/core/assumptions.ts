/** Facts about an agent that the user may state. Each is withdrawn for good once the agent is seen to break it. */
const ASSUMPTIONS = {
  "records-before-acting": "The prompt is in the session's loadable history before any action.",
  "asks-before-acting": "The agent causes no side effect without a grant from its client.",
  "v2-conformant": "On v2, an error answer means not inserted, and `idempotencyKey` is honoured.",
} as const;

export type Assumption = keyof typeof ASSUMPTIONS;

export const ASSUMPTION_NAMES = Object.keys(ASSUMPTIONS) as Assumption[];
