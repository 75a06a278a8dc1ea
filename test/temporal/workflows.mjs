// A user's own workflows, beside ours.
import { proxyActivities } from "@temporalio/workflow";
import { ACTIVITY_OPTIONS } from "acp-retry/temporal/workflow";

export { conversationWorkflow, deliverPrompt } from "acp-retry/temporal/workflow";

export function ownWorkflow(key, options = {}) {
  return proxyActivities({ ...ACTIVITY_OPTIONS, ...options }).deliverPrompt(key);
}
