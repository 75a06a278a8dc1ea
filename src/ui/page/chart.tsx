import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useSearchParams } from "wouter-preact";
import type { Chart, Range } from "../wire.js";
import { Loaded } from "./parts.js";
import { useLive } from "./server.js";
import { clock, count, dayAndTime, number, span } from "./words.js";

const RANGES: Readonly<Record<Range, string>> = {
  "15m": "15 min",
  "1h": "1 hour",
  "24h": "24 hours",
  "7d": "7 days",
};
const HOUR_MS = 3_600_000;

export function ActivityCard(): VNode {
  const [params, setParams] = useSearchParams();
  const range = params.get("range") ?? "1h";
  const query = useLive<Chart>(`chart?${new URLSearchParams({ range })}`, { everyMs: 3000, keepsLast: true });
  return (
    <section class="card" aria-label="Throughput and faults">
      <header>
        <h2>Throughput and faults</h2>
        <div class="segments end">
          {Object.entries(RANGES).map(([each, label]) => (
            <button
              key={each}
              type="button"
              aria-pressed={each === range}
              onClick={() => setParams({ range: each })}
            >
              {label}
            </button>
          ))}
        </div>
      </header>
      <Loaded query={query}>{(chart) => <Bars {...chart} />}</Loaded>
    </section>
  );
}

function Bars({ from, step, completed, faults }: Chart): VNode {
  const [pointed, setPointed] = useState<number | null>(null);
  const spans = completed.map((done, index) => ({
    at: from + index * step,
    done,
    failed: faults[index] ?? 0,
  }));
  const top = roundedUp(Math.max(...spans.map(({ done, failed }) => done + failed)));
  const [done, failed] = sums(spans.filter(({ at }) => pointed === null || at === pointed));
  const timeOf = (at: number): string => (step > HOUR_MS ? dayAndTime(at) : clock(at, false));
  const height = (value: number): { height: string } => ({ height: `${(100 * value) / top}%` });
  return (
    <div class="chart">
      <p class="legend">
        <span class="done">{done}</span>
        <span class="failed">{failed}</span>
        <span class="muted end">
          {pointed === null ? `A bar is ${span(step)}` : `${span(step)} from ${timeOf(pointed)}`}
        </span>
      </p>
      <div class="scale">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{number(value)}</span>
        ))}
      </div>
      <div
        class="bars"
        role="img"
        aria-label={sums(spans).join(", ")}
        onPointerLeave={() => setPointed(null)}
      >
        {spans.map((each) => (
          <div key={each.at} onPointerEnter={() => setPointed(each.at)}>
            {each.failed > 0 && <i class="failed" style={height(each.failed)} />}
            {each.done > 0 && <i class="done" style={height(each.done)} />}
          </div>
        ))}
      </div>
      <div class="times">
        {[0, 1, 2].map((third) => (
          <span key={third}>{timeOf(from + (third * spans.length * step) / 3)}</span>
        ))}
        <span>now</span>
      </div>
    </div>
  );
}

function sums(spans: readonly { done: number; failed: number }[]): [string, string] {
  const done = spans.reduce((sum, each) => sum + each.done, 0);
  const failed = spans.reduce((sum, each) => sum + each.failed, 0);
  return [`${number(done)} completed`, count(failed, "fault")];
}

/** The top of the scale, which has a whole number for its half. */
function roundedUp(highest: number): number {
  const unit = 2 * 10 ** Math.max(0, Math.floor(Math.log10(highest / 2)));
  return Math.max(4, Math.ceil(highest / unit) * unit);
}
