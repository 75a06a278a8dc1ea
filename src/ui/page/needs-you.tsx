import type { UseQueryResult } from "@tanstack/preact-query";
import { CircleCheck } from "lucide-preact";
import type { VNode } from "preact";
import { Link } from "wouter-preact";
import type { Bulk, CaseGroup, NeedsYou, Order, Row } from "../wire.js";
import { Answer } from "./approval.js";
import { useDialogs } from "./confirm.js";
import { Caution, Decide } from "./decide.js";
import { Empty, Loaded, Pill, PromptLink, Text, When } from "./parts.js";
import { ask } from "./server.js";
import { causeLabel, count, number, ORDER_WORDS } from "./words.js";

const BULK_ORDERS: Readonly<Record<CaseGroup["state"], readonly Order[]>> = {
  held: ["continue", "done", "resend", "drop"],
  rejected: ["resend", "cancel"],
  queued: [],
  completed: [],
};

export function needing({ groups, approvalCount }: NeedsYou): number {
  return groups.reduce((sum, group) => sum + group.count, approvalCount);
}

export function NeedsYouView({ query }: { query: UseQueryResult<NeedsYou> }): VNode {
  return (
    <>
      <header class="title">
        <h1>Needs you</h1>
        <p>These stay as they are until a person decides.</p>
      </header>
      <Loaded query={query}>
        {(needs) =>
          needing(needs) === 0 ? (
            <div class="card">
              <Empty icon={CircleCheck} tone="good" title="Nothing needs you">
                <p>Requests for approval, and turns that cannot safely go on, will show here.</p>
              </Empty>
            </div>
          ) : (
            <>
              {needs.approvalCount > 0 && <Approvals {...needs} />}
              {needs.groups.map((group) => (
                <Group key={`${group.state} ${group.cause}`} group={group} />
              ))}
            </>
          )
        }
      </Loaded>
    </>
  );
}

function Approvals({ approvals, approvalCount }: NeedsYou): VNode {
  return (
    <section class="card" aria-label="Approvals">
      <header>
        <h2>The agent asks for approval</h2>
        <Pill tone="warn">{number(approvalCount)} waiting</Pill>
      </header>
      {approvals.map(({ row, approval }) => (
        <article class="case" key={`${row.key} ${approval.id}`} aria-label={row.key}>
          <Subject row={row} since={Date.parse(approval.askedAt)} />
          <Answer of={approval} />
        </article>
      ))}
      {approvalCount > approvals.length && (
        <footer class="muted">The others show as these are answered.</footer>
      )}
    </section>
  );
}

function Subject({ row, since }: { row: Row; since: number }): VNode {
  return (
    <div class="subject">
      <PromptLink of={row.key} />
      <p class="clamp">
        <Text of={row.excerpt ?? ""} />
      </p>
      <When at={since} />
    </div>
  );
}

function Group({ group }: { group: CaseGroup }): VNode {
  const { state, cause, blocked, cases } = group;
  const { confirm, tell } = useDialogs();
  const filter = { state, cause };
  const askAboutAll = async (order: Order): Promise<void> => {
    const bulk = await ask<Bulk>("bulk-preview", { filter, order });
    if (bulk.count === 0) return tell("None of these prompts can take that now.");
    const { act, effect, isRisky } = ORDER_WORDS[order];
    const words = act(count(bulk.count, "prompt"));
    const more = bulk.count - bulk.keys.length;
    const details = (
      <>
        <p>{effect}</p>
        <p class="keys">
          {bulk.keys.map((key) => (
            <code key={key}>
              <Text of={key} />
            </code>
          ))}
          {more > 0 && `and ${number(more)} more`}
        </p>
        {bulk.mayStillRun > 0 && (
          <Caution>{`For ${bulk.mayStillRun} of them, the old turn was not seen to stop.`}</Caution>
        )}
      </>
    );
    const body = { filter, order, stamp: bulk.stamp };
    confirm({ act: words, button: words, details, isRisky, path: "bulk-order", body, expected: bulk.count });
  };
  return (
    <section class="card" aria-label={causeLabel(cause)}>
      <header>
        <h2>{causeLabel(cause)}</h2>
        <Pill tone={state === "rejected" ? "bad" : "warn"}>
          {number(group.count)} {state}
        </Pill>
        {blocked > 0 && <span class="muted">{count(blocked, "prompt")} waiting behind</span>}
        <div class="buttons small end">
          {group.count > 1 &&
            BULK_ORDERS[state].map((order) => (
              <button
                key={order}
                type="button"
                onClick={() => askAboutAll(order).catch((error) => tell(error.message))}
              >
                {ORDER_WORDS[order].act("all")}
              </button>
            ))}
        </div>
      </header>
      {cases.map((each) => (
        <article class="case" key={each.key} aria-label={each.key}>
          <Subject row={each} since={each.updatedAt} />
          <Decide of={each} />
        </article>
      ))}
      {group.count > cases.length && (
        <footer>
          <Link href={`/prompts?${new URLSearchParams(filter)}`}>See all {number(group.count)}</Link>
        </footer>
      )}
    </section>
  );
}
