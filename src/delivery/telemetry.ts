// Spans, counters and gauges, for whoever has set up OpenTelemetry. They carry a prompt's key and words from our own
// closed lists. A prompt, an answer, a tool's title and an error's message never go in.
import {
  type Attributes,
  type BatchObservableCallback,
  type Context,
  type Counter,
  context,
  isSpanContextValid,
  type MeterProvider,
  metrics,
  type Span,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { Clock } from "../base/clock.js";
import { VERSION } from "../base/version.js";
import { judgementOf, type PromptView } from "../core/record.js";
import type { Stats } from "./stats.js";

const SCOPE = "acp-retry";
const tracer = trace.getTracer(SCOPE, VERSION);
let counters: { provider: MeterProvider; attempts: Counter; transitions: Counter } | undefined;

export async function inSpan<T>(
  name: "attempt" | "recovery",
  claimed: { readonly view: PromptView },
  work: (traceparent: string | undefined) => Promise<T>,
): Promise<T> {
  return tracer.startActiveSpan(`${SCOPE} ${name}`, {}, parentOf(claimed.view), async (span) => {
    try {
      return await work(traceparentOf(span));
    } finally {
      if (span.isRecording()) {
        const { prompt } = claimed.view;
        span.setAttributes({
          "acp_retry.key": prompt.key,
          "acp_retry.attempt": prompt.attempts.length,
          ...outcomeOf(claimed.view),
        });
        if (prompt.state !== "completed" && prompt.state !== "cancelled")
          span.setStatus({ code: SpanStatusCode.ERROR });
      }
      span.end();
    }
  });
}

/** A prompt's spans join the trace in which it was sent, though that was in another process. */
function parentOf({ prompt }: PromptView): Context {
  if (prompt.traceparent === null) return context.active();
  const [, traceId = "", spanId = "", flags = ""] = prompt.traceparent.split("-");
  const traceFlags = Number.parseInt(flags, 16);
  return trace.setSpanContext(context.active(), { traceId, spanId, traceFlags, isRemote: true });
}

export function activeTraceparent(): string | undefined {
  return traceparentOf(trace.getActiveSpan());
}

function traceparentOf(span: Span | undefined): string | undefined {
  const known = span?.spanContext();
  if (known === undefined || !isSpanContextValid(known)) return undefined;
  return `00-${known.traceId}-${known.spanId}-${known.traceFlags.toString(16).padStart(2, "0")}`;
}

/** The gauges are about a whole outbox, so each of its processes reports the same. Gives a function that ends them. */
export function observeQueue(clock: Clock, read: () => Promise<{ id: string; stats: Stats }>): () => void {
  const meter = metrics.getMeter(SCOPE, VERSION);
  const prompts = meter.createObservableGauge("acp_retry.prompts", { unit: "{prompt}" });
  const wait = meter.createObservableGauge("acp_retry.oldest_wait", { unit: "s" });
  const workers = meter.createObservableGauge("acp_retry.workers", { unit: "{worker}" });
  const paused = meter.createObservableGauge("acp_retry.paused");
  const observe: BatchObservableCallback = async (result) => {
    const { id, stats } = await read();
    const outbox = { "acp_retry.outbox": id };
    for (const [state, count] of Object.entries(stats.counts))
      result.observe(prompts, count, { ...outbox, "acp_retry.state": state });
    const waitedMs = stats.waitingSince === null ? 0 : clock.now() - Date.parse(stats.waitingSince);
    result.observe(wait, Math.max(waitedMs, 0) / 1_000, outbox);
    result.observe(workers, stats.workers.length, outbox);
    result.observe(paused, Number(stats.pause !== null), outbox);
  };
  const gauges = [prompts, wait, workers, paused];
  meter.addBatchObservableCallback(observe, gauges);
  return () => meter.removeBatchObservableCallback(observe, gauges);
}

export function countChange(before: PromptView, after: PromptView): void {
  if (before.prompt.state === after.prompt.state) return;
  // Unlike a tracer, a meter that was made before the user's provider stays mute.
  const provider = metrics.getMeterProvider();
  if (counters?.provider !== provider) {
    const meter = provider.getMeter(SCOPE, VERSION);
    const attempts = meter.createCounter("acp_retry.attempts", { unit: "{attempt}" });
    counters = {
      provider,
      attempts,
      transitions: meter.createCounter("acp_retry.transitions", { unit: "{prompt}" }),
    };
  }
  const { state, attempts } = after.prompt;
  if (attempts.length > before.prompt.attempts.length) counters.attempts.add(1);
  if (state !== "sending" && state !== "accepted") counters.transitions.add(1, outcomeOf(after));
}

function outcomeOf(view: PromptView): Attributes {
  const { verdict, reason, cause } = judgementOf(view);
  const attributes: Attributes = { "acp_retry.state": view.prompt.state };
  if (verdict !== null) attributes["acp_retry.verdict"] = verdict;
  if (reason !== null) attributes["acp_retry.reason"] = reason;
  if (cause !== null) attributes["acp_retry.cause"] = cause;
  return attributes;
}
