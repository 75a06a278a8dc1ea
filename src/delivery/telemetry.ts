// Spans and counters, for whoever has set up OpenTelemetry. They carry a prompt's key and words from our own
// closed lists. A prompt, an answer, a tool's title and an error's message never go in.
import {
  type Attributes,
  type Counter,
  type MeterProvider,
  metrics,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { VERSION } from "../base/version.js";
import { type PromptView, recordOf } from "../core/record.js";

const SCOPE = "acp-retry";
const tracer = trace.getTracer(SCOPE, VERSION);
let counters: { provider: MeterProvider; attempts: Counter; transitions: Counter } | undefined;

export async function inSpan<T>(
  name: "attempt" | "recovery",
  claimed: { readonly view: PromptView },
  work: () => Promise<T>,
): Promise<T> {
  return tracer.startActiveSpan(`${SCOPE} ${name}`, async (span) => {
    try {
      return await work();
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
  const { state, verdict, reason, cause } = recordOf(view);
  const attributes: Attributes = { "acp_retry.state": state };
  if (verdict !== null) attributes["acp_retry.verdict"] = verdict;
  if (reason !== null) attributes["acp_retry.reason"] = reason;
  if (cause !== null) attributes["acp_retry.cause"] = cause;
  return attributes;
}
