// The small parts that every view uses.
import type { UseQueryResult } from "@tanstack/preact-query";
import { CircleAlert, type LucideIcon } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Link } from "wouter-preact";
import { harmless } from "../../core/harmless.js";
import type { Row, Tone } from "../wire.js";
import { useFailure } from "./server.js";
import { STATE_LABELS, span } from "./words.js";

/** Someone else's words. Marks that would reorder them on screen are spelled out, so a command reads as it runs. */
export function Text({ of }: { of: string }): VNode {
  return <bdi>{harmless(of)}</bdi>;
}

export function Pill({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`pill ${tone}`}>{children}</span>;
}

export function StatePill({ of: { state, isAsking } }: { of: Row }): VNode {
  if (isAsking) return <Pill tone="warn">Needs approval</Pill>;
  const [label, tone] = STATE_LABELS[state];
  return <Pill tone={tone}>{label}</Pill>;
}

export function PromptLink({ of }: { of: string }): VNode {
  return (
    <Link class="key" href={`/prompt?${new URLSearchParams({ key: of })}`} data-row>
      <Text of={of} />
    </Link>
  );
}

/** Such as "5 min ago" or "in 20 s". */
export function When({ at }: { at: number }): VNode {
  const [, redraw] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => redraw(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const age = Date.now() - at;
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {age < -1000 ? `in ${span(-age)}` : age < 5000 ? "just now" : `${span(age)} ago`}
    </time>
  );
}

interface EmptyProps {
  readonly icon: LucideIcon;
  readonly title: string;
  readonly tone?: Tone;
  readonly children?: ComponentChildren;
}

export function Empty({ icon: Icon, title, tone = "plain", children }: EmptyProps): VNode {
  return (
    <div class="empty">
      <span class={`badge ${tone}`}>
        <Icon />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** Data that has come once stays on show through a later error, which the page's banner then tells of. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ComponentChildren;
}): VNode {
  const failure = useFailure(query);
  if (query.data !== undefined) return <>{children(query.data)}</>;
  if (failure === null)
    return (
      <div class="skeleton" role="status" aria-label="Loading">
        <i />
        <i />
        <i />
      </div>
    );
  return (
    <div class="card" role="alert">
      <Empty icon={CircleAlert} tone="bad" title="This could not be loaded">
        <p>
          <Text of={failure.message} />
        </p>
        <button type="button" onClick={() => query.refetch()}>
          Try again
        </button>
      </Empty>
    </div>
  );
}
