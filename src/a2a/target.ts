import * as z from "zod";
import { check } from "../library/check.js";
import { OutboxTarget } from "../library/outbox-target.js";
import { A2aConnection } from "./connection.js";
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
    connect: async () => new A2aConnection(endpoint, clock, warn),
    stopOrphan: async () => "unseen",
  }));
}
