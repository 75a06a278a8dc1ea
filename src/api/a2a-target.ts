import * as z from "zod";
import { A2aClient } from "../a2a/client.js";
import { Endpoint, type EndpointOptions } from "../a2a/endpoint.js";
import { check } from "../base/check.js";
import { OutboxTarget } from "./outbox-target.js";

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
