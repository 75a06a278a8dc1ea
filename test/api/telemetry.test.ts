import assert from "node:assert/strict";
import { it } from "node:test";
import { metrics, trace } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { deliver, rig } from "../rig/rig.js";

class Reader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

it("reports attempts and recoveries to OpenTelemetry, with no text of a prompt, a tool or an answer", async (t) => {
  const exporter = new InMemorySpanExporter();
  const reader = new Reader();
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  );
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  const r = rig(t, {
    "secret one": [["refuse"]],
    "secret two": [["save", "tool:pending", "say", "log:secret", "die"]],
  });
  const outbox = await r.open();
  await deliver(outbox, [
    { key: "a", prompt: "secret one" },
    { key: "b", prompt: "secret two" },
  ]);
  await outbox.close();

  const spans = exporter
    .getFinishedSpans()
    .map(({ name, attributes, status, events }) => ({ name, attributes, status, events }));
  const told = spans.map(({ name, attributes }) =>
    [name, ...["key", "attempt", "state"].map((each) => attributes[`acp_retry.${each}`])].join(" "),
  );
  assert.deepEqual(told.sort(), [
    "acp-retry attempt a 1 queued",
    "acp-retry attempt a 2 completed",
    "acp-retry attempt b 1 accepted",
    "acp-retry recovery b 1 interrupted",
  ]);
  const counted = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  const points = counted.flatMap(({ descriptor, dataPoints }) =>
    dataPoints.map(({ attributes, value }) =>
      [descriptor.name, ...Object.values(attributes), value].join(" "),
    ),
  );
  assert.deepEqual(points.sort(), [
    "acp_retry.attempts 3",
    "acp_retry.transitions completed incorporated acknowledged 1",
    "acp_retry.transitions interrupted incorporated activity-seen agent-exited 1",
    "acp_retry.transitions queued safe-to-resend agent-rejected agent-error 1",
  ]);
  assert.doesNotMatch(JSON.stringify([spans, counted]), /secret/);
});
