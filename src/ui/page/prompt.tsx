import { ChevronLeft, Zap } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { Link, useSearchParams } from "wouter-preact";
import type { AttemptSteps, Detail, Step } from "../wire.js";
import { Action } from "./action.js";
import { Answer } from "./approval.js";
import { Decide } from "./decide.js";
import { Loaded, StatePill, Text, When } from "./parts.js";
import { useLive } from "./server.js";
import { causeLabel, clock, dayAndTime, money } from "./words.js";

export function PromptView(): VNode {
  const [params] = useSearchParams();
  const key = params.get("key") ?? "";
  const query = useLive<Detail>(`prompt?${new URLSearchParams({ key })}`, { everyMs: 1000 });
  return (
    <>
      <header class="title">
        <Link class="button square" href="/prompts" aria-label="All prompts">
          <ChevronLeft />
        </Link>
        <h1>
          <Text of={key} />
        </h1>
        {query.data && <StatePill of={query.data} />}
      </header>
      <Loaded query={query}>
        {(detail) => (
          <div class="columns">
            <div class="stack">
              {detail.approvals.map((approval) => (
                <section key={approval.id} class="card verdict warn" aria-label="Approval">
                  <Answer of={approval} />
                </section>
              ))}
              <section class={`card verdict ${detail.verdict.tone}`} aria-label="Verdict">
                <Decide of={detail} />
              </section>
              <section class="card" aria-label="Timeline">
                <header>
                  <h2>Timeline</h2>
                </header>
                {detail.timeline.map((attempt) => (
                  <Attempt key={attempt.number} {...attempt} />
                ))}
                {detail.timeline.length === 0 && <p class="prose muted">Its timeline was pruned.</p>}
              </section>
            </div>
            <div class="stack">
              <Words title="Prompt" text={detail.prompt ?? "(pruned)"} />
              {detail.answer && <Words title="Answer" text={detail.answer} />}
              <Facts {...detail} />
            </div>
          </div>
        )}
      </Loaded>
    </>
  );
}

function Attempt({ number, at, isFollowUp, steps }: AttemptSteps): VNode {
  return (
    <div class="attempt">
      {number > 0 && (
        <h3>
          Attempt {number}
          <span class="muted">
            {isFollowUp && "A follow-up, told what was done · "}
            {dayAndTime(at)}
          </span>
        </h3>
      )}
      <ol>
        {steps.map((step, index) => (
          <li key={index} class={step.type}>
            <time title={new Date(step.at).toLocaleString()}>{clock(step.at)}</time>
            <StepBody step={step} />
          </li>
        ))}
      </ol>
    </div>
  );
}

function StepBody({ step }: { step: Step }): VNode {
  switch (step.type) {
    case "action":
      return <Action action={step} />;
    case "fault":
      return (
        <div class="notice bad">
          <Zap />
          <div>
            <strong>{causeLabel(step.cause)}.</strong> <Text of={step.detail} />
            {step.stderr.length > 0 && (
              <pre>
                <Text of={step.stderr.join("\n")} />
              </pre>
            )}
          </div>
        </div>
      );
    case "message":
      return (
        <p class="said">
          <Text of={step.text} />
        </p>
      );
    case "note":
      return (
        <p class="muted">
          <Text of={step.text} />
        </p>
      );
  }
}

function Words({ title, text }: { title: string; text: string }): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
      </header>
      <p class="prose">
        <Text of={text.trim()} />
      </p>
    </section>
  );
}

function Facts({
  conversation,
  attempts,
  updatedAt,
  cwd,
  sessionId,
  meta,
  cost,
  tokens,
  runAt,
}: Detail): VNode {
  const text = (value: unknown): VNode => (
    <Text of={typeof value === "string" ? value : JSON.stringify(value)} />
  );
  const facts: [string, ComponentChildren][] = [
    [
      "Conversation",
      conversation && (
        <Link href={`/prompts?${new URLSearchParams({ conversation })}`}>{text(conversation)}</Link>
      ),
    ],
    ["Attempts", attempts],
    ["Changed", <When key="changed" at={updatedAt} />],
    ["Not before", runAt && new Date(runAt).toLocaleString()],
    ["Cost", cost && money(cost)],
    ["Tokens", tokens?.toLocaleString() ?? null],
    ["Folder", cwd && text(cwd)],
    ["Session", sessionId && text(sessionId)],
    ...Object.entries(meta ?? {}).map(([name, value]): [string, VNode] => [name, text(value)]),
  ];
  return (
    <section class="card" aria-label="Details">
      <header>
        <h2>Details</h2>
      </header>
      <dl>
        {facts
          .filter(([, value]) => value !== null)
          .map(([name, value], index) => (
            <div key={index}>
              <dt>{text(name)}</dt>
              <dd>{value}</dd>
            </div>
          ))}
      </dl>
    </section>
  );
}
