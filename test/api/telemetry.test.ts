import assert from "node:assert/strict";
import { it } from "node:test";
import { metrics, trace } from "@opentelemetry/api";
import { DataPointType, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { assertHas, deliver, rig } from "../rig/rig.js";

const [TRACE, PARENT] = ["ab".repeat(16), "cd".repeat(8)];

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
    { key: "a", prompt: "secret one", traceparent: `00-${TRACE}-${PARENT}-01` },
    { key: "b", prompt: "secret two" },
  ]);
  await outbox.send({ key: "later", prompt: "secret", runAt: "2099-01-01T00:00Z" });
  const [{ metrics: collected }] = (await reader.collect()).resourceMetrics.scopeMetrics;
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
  const counted = collected.filter(({ dataPointType }) => dataPointType === DataPointType.SUM);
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
  const gauges = collected
    .filter((metric) => !counted.includes(metric))
    .flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => [attributes["acp_retry.state"] ?? descriptor.name, value]),
    );
  assertHas(Object.fromEntries(gauges), {
    queued: 1,
    completed: 1,
    interrupted: 1,
    rejected: 0,
    "acp_retry.oldest_wait": 0,
    "acp_retry.workers": 1,
    "acp_retry.paused": 0,
  });

  const ofA = exporter.getFinishedSpans().filter(({ attributes }) => attributes["acp_retry.key"] === "a");
  assert.deepEqual(
    ofA.map((span) => span.parentSpanContext.spanId),
    [PARENT, PARENT],
  );
  assert.deepEqual(
    r
      .received("session/prompt")
      .flatMap(({ params }) => (params.prompt[0].text === "secret one" ? params._meta.traceparent : [])),
    ofA.map((span) => `00-${TRACE}-${span.spanContext().spanId}-01`),
  );
  assert.doesNotMatch(JSON.stringify([spans, collected]), /secret/);
});
