import * as z from "zod";
import { OutboxTarget } from "../api/outbox-target.js";
import { check } from "../base/check.js";
import { A2aClient } from "./client.js";
import { Endpoint, type EndpointOptions } from "./endpoint.js";

const optionsSchema = z
  .strictObject({ headers: z.record(z.string(), z.string()), transport: z.enum(["JSONRPC", "HTTP+JSON"]) })
  .partial();

/** An A2A agent, for the `target` option of `openOutbox`. `url` is its base URL, or that of its card. */
export function a2aTarget(url: string | URL, options: EndpointOptions = {}): OutboxTarget {
  const endpoint = new Endpoint(String(url), check(optionsSchema, options, "options"));
  return new OutboxTarget((clock, warn) => ({
    name: `a2a ${endpoint.name}`,
    logsIn: false,
    connect: async () => new A2aClient(endpoint, clock, warn),
    stopOrphan: async () => "unknown",
  }));
}
