export { type ActivitiesOptions, type OpenActivities, openActivities } from "./activities.js";
export type { Activities, Outcome, ResolveOrder } from "./contract.js";
export { dispatch, workflowIdOf } from "./dispatch.js";
