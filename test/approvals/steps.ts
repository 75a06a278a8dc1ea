// What a user does with an outbox whose pushes wait for approval.
import { prompts, until } from "../rig/rig.js";

export const RULES = { permissions: "approve-all", ask: ["git push*"] };

export async function waiting(outbox, count) {
  await until(`${count} calls to wait`, async () => (await outbox.approvals()).length === count);
  return outbox.approvals();
}

export async function send(outbox, ...keys) {
  for (const entry of prompts(...keys)) await outbox.send(entry);
}

export async function approveAll(outbox, approvals) {
  await Promise.all(approvals.map(({ key, id }) => outbox.approve(key, { id })));
}
