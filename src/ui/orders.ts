// A person's orders from the page. Each carries a stamp of what that person saw, and is refused if it is stale.
import { type Filter, select } from "../api/selection.js";
import { fingerprint } from "../base/fingerprint.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import type { Prompt } from "../core/model.js";
import { barTo, cancel, resolve } from "../core/orders.js";
import type { PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { Outbox } from "../delivery/outbox.js";
import { mayStillRun } from "./verdict.js";
import type { Bulk, Order } from "./wire.js";

const KEYS_SHOWN = 8;
/** Orders that are given at once, and so share a commit. */
const ORDERS_AT_ONCE = 256;

export function ordersFor(prompt: Prompt): Order[] {
  const phase = phaseOf(prompt.state);
  if (phase === "waiting" || phase === "in-flight") return prompt.cancelRequested ? [] : ["cancel"];
  const open = (["continue", "done", "resend", "drop"] as const).filter(
    (each) => barTo(prompt, each) === null,
  );
  return prompt.state === "rejected" ? [...open, "cancel"] : open;
}

/** A running turn is written all the time, and that must not make its cancel stale. */
export function stampOf({ state, attempts, forgiven, updatedAt, fingerprint: content }: Prompt): string {
  const standing = phaseOf(state) === "in-flight" ? "running" : [state, updatedAt];
  return fingerprint([content, attempts.length, forgiven, standing]);
}

/** The stamp is compared within the write, so nothing can come between. */
export async function giveOrder(outbox: Outbox, key: string, order: Order, stamp: string): Promise<void> {
  await outbox.order(key, (current) => {
    if (stampOf(current.prompt) !== stamp) throw stale(`${key} has changed since you looked`);
    return order === "cancel" ? cancel(current) : resolve(current, order);
  });
  outbox.resume();
}

async function membersOf(outbox: Outbox, filter: Filter, order: Order): Promise<PromptView[]> {
  const members: PromptView[] = [];
  for await (const view of select(outbox, filter, false))
    if (ordersFor(view.prompt).includes(order)) members.push(view);
  return members;
}

function stampOfAll(members: readonly PromptView[]): string {
  return fingerprint(members.map(({ prompt }) => [prompt.key, stampOf(prompt)]));
}

export async function previewBulk(outbox: Outbox, filter: Filter, order: Order): Promise<Bulk> {
  const members = await membersOf(outbox, filter, order);
  return {
    count: members.length,
    keys: members.slice(0, KEYS_SHOWN).map(({ prompt }) => prompt.key),
    mayStillRun: members.filter(mayStillRun).length,
    stamp: stampOfAll(members),
  };
}

/** Gives how many it changed. One that changes while the others are written is left as it is. */
export async function giveBulkOrder(
  outbox: Outbox,
  filter: Filter,
  order: Order,
  stamp: string,
): Promise<number> {
  const members = await membersOf(outbox, filter, order);
  if (stampOfAll(members) !== stamp) throw stale("these prompts have changed since you looked");
  let changed = 0;
  const apply = async ({ prompt }: PromptView): Promise<void> => {
    try {
      await giveOrder(outbox, prompt.key, order, stampOf(prompt));
      changed++;
    } catch (error) {
      if (!hasCode(error, "wrong-state")) throw error;
    }
  };
  for (let at = 0; at < members.length; at += ORDERS_AT_ONCE)
    await Promise.all(members.slice(at, at + ORDERS_AT_ONCE).map(apply));
  return changed;
}

function stale(what: string): AcpRetryError {
  return new AcpRetryError("wrong-state", `${what}, so nothing was done. Look again, and then decide`);
}
