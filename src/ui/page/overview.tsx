import type { UseQueryResult } from "@tanstack/preact-query";
import { ArrowRight, Inbox } from "lucide-preact";
import type { VNode } from "preact";
import { Link } from "wouter-preact";
import type { Listing, NeedsYou, Overview, Tone } from "../wire.js";
import { ActivityCard } from "./chart.js";
import { needing } from "./needs-you.js";
import { Empty, Loaded, Pill, PromptLink, StatePill, Text, When } from "./parts.js";
import { useLive } from "./server.js";
import { causeLabel, count, money, number } from "./words.js";

const LATEST_SHOWN = 6;

export function OverviewView({
  query,
  needs,
}: {
  query: UseQueryResult<Overview>;
  needs: NeedsYou | undefined;
}): VNode {
  return (
    <Loaded query={query}>
      {(overview) => {
        const { queued = 0, sending = 0, accepted = 0, completed = 0 } = overview.counts;
        const total = Object.values(overview.counts).reduce((sum, each) => sum + each, 0);
        const waiting = needs && needing(needs);
        return (
          <>
            <header class="title">
              <h1>Overview</h1>
              <p>{count(total, "prompt")} in this outbox</p>
            </header>
            <div class="tiles">
              <Tile label="Needs you" value={waiting} tone={waiting ? "warn" : "plain"} href="/needs-you" />
              <Tile label="Running" value={sending + accepted} tone="busy" href="/prompts?state=running" />
              <Tile label="Queued" value={queued} tone="plain" href="/prompts?state=queued" />
              <Tile label="Completed" value={completed} tone="good" href="/prompts?state=completed" />
              <div class="card tile plain" title="As far as the agent reports it">
                <span>Cost</span>
                {overview.cost.map((cost) => (
                  <strong key={cost.currency}>{money(cost)}</strong>
                ))}
                {overview.cost.length === 0 && <p class="muted">None reported</p>}
              </div>
            </div>
            <ActivityCard />
            <div class="columns">
              <Latest />
              <div class="stack">
                {needs && waiting !== 0 && <Waiting needs={needs} />}
                <Workers {...overview} />
              </div>
            </div>
          </>
        );
      }}
    </Loaded>
  );
}

function Tile({
  label,
  value,
  tone,
  href,
}: {
  label: string;
  value: number | undefined;
  tone: Tone;
  href: string;
}): VNode {
  return (
    <Link class={`card tile ${tone}`} href={href}>
      <span>{label}</span>
      <strong>{value === undefined ? "…" : number(value)}</strong>
    </Link>
  );
}

function Latest(): VNode {
  const query = useLive<Listing>("prompts?", { everyMs: 2000 });
  return (
    <section class="card" aria-label="Latest prompts">
      <header>
        <h2>Latest prompts</h2>
        <Link class="end" href="/prompts">
          All prompts <ArrowRight />
        </Link>
      </header>
      <Loaded query={query}>
        {({ prompts }) =>
          prompts.length === 0 ? (
            <NoPrompts />
          ) : (
            <ul class="lines">
              {prompts.slice(0, LATEST_SHOWN).map((row) => (
                <li key={row.key}>
                  <PromptLink of={row.key} />
                  <span class="muted one-line">
                    <Text of={row.excerpt ?? ""} />
                  </span>
                  <StatePill of={row} />
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </section>
  );
}

export function NoPrompts(): VNode {
  return (
    <Empty icon={Inbox} title="No prompts yet">
      <p>
        They show here as soon as they are stored, as by <code>acp-retry run inbox.jsonl</code>.
      </p>
    </Empty>
  );
}

function Waiting({ needs }: { needs: NeedsYou }): VNode {
  return (
    <section class="card" aria-label="Waiting for a person">
      <header>
        <h2>Waiting for a person</h2>
        <Link class="end" href="/needs-you">
          Decide <ArrowRight />
        </Link>
      </header>
      <ul class="lines">
        {needs.approvalCount > 0 && (
          <li>
            <span class="one-line">The agent asks for approval</span>
            <Pill tone="warn">{number(needs.approvalCount)} waiting</Pill>
          </li>
        )}
        {needs.groups.map((group) => (
          <li key={`${group.state} ${group.cause}`}>
            <span class="one-line">{causeLabel(group.cause)}</span>
            <Pill tone={group.state === "rejected" ? "bad" : "warn"}>
              {number(group.count)} {group.state}
            </Pill>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Workers({ workers, waitingSince }: Overview): VNode {
  return (
    <section class="card" aria-label="Workers">
      <header>
        <h2>Workers</h2>
      </header>
      <ul class="lines">
        {workers.map(({ host, pid }) => (
          <li key={`${host} ${pid}`}>
            <span class="one-line">
              <Text of={host} /> <span class="muted">pid {pid}</span>
            </span>
            <Pill tone="good">Live</Pill>
          </li>
        ))}
        {workers.length === 0 && (
          <li class="muted">
            <span>
              None is running. Nothing is sent until the next <code>acp-retry run</code>.
            </span>
          </li>
        )}
        {waitingSince !== null && (
          <li class="muted">
            <span class="one-line">The oldest in the queue came</span>
            <When at={waitingSince} />
          </li>
        )}
      </ul>
    </section>
  );
}
