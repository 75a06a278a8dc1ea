// The calls that the page makes. Whoever mounts them has checked who calls.
import { Readable } from "node:stream";
import { type Context, Hono } from "hono";
import * as z from "zod";
import { filterSchema, STATE_CHOICES, startOf } from "../api/selection.js";
import { check } from "../base/check.js";
import { sheetLines } from "../base/sheet.js";
import { conversationIdOf } from "../core/admission.js";
import { AcpRetryError } from "../core/errors.js";
import { RESOLUTIONS } from "../core/orders.js";
import { statesIn } from "../core/states.js";
import { CAUSES, type Cause } from "../core/verdicts.js";
import type { Outbox } from "../delivery/outbox.js";
import type { Search } from "../store/browse.js";
import { giveBulkOrder, giveOrder, previewBulk } from "./orders.js";
import { chart, detail, listing, needsYou, overview, RANGES, recordsFound } from "./views.js";
import type { Range } from "./wire.js";

/** `user` is a name for the timeline. */
export type Caller = { Variables: { user: string } };

const searchSchema = z.object({
  q: z.string().max(200, "a search is at most 200 characters long").default(""),
  state: z.enum([...STATE_CHOICES, "running"]).optional(),
  cause: z.enum(Object.keys(CAUSES) as Cause[]).optional(),
  conversation: z.string().optional(),
  since: z.string().optional(),
});
const pageSchema = z.coerce.number().int().min(1).max(1e9).default(1);
const rangeSchema = z.enum(Object.keys(RANGES) as Range[]);
const order = z.enum([...RESOLUTIONS, "cancel"]);
const orderSchema = z.object({ key: z.string(), order, stamp: z.string() });
const answerSchema = z.object({ key: z.string(), id: z.string(), verdict: z.enum(["approve", "deny"]) });
const bulkSchema = z.object({ filter: filterSchema, order });

export function apiOver(outbox: Outbox): Hono<Caller> {
  return new Hono<Caller>()
    .use((_, next) => outbox.serve(next))
    .get("/overview", async (c) => c.json(await overview(outbox)))
    .get("/chart", async (c) =>
      c.json(await chart(outbox, check(rangeSchema, c.req.query("range"), "range"))),
    )
    .get("/needs-you", async (c) => c.json(await needsYou(outbox)))
    .get("/prompts", async (c) => {
      const page = check(pageSchema, c.req.query("page"), "page");
      return c.json(await listing(outbox, searchFrom(c.req.query()), page));
    })
    .get("/prompts.csv", async (c) => {
      const lines = sheetLines(await recordsFound(outbox, searchFrom(c.req.query())));
      return c.body(Readable.toWeb(Readable.from(lines, { objectMode: false })) as ReadableStream, 200, {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": 'attachment; filename="prompts.csv"',
      });
    })
    .get("/prompt", async (c) => c.json(await detail(outbox, check(z.string(), c.req.query("key"), "key"))))
    .post("/order", async (c) => {
      const { key, order, stamp } = await bodyOf(c, orderSchema);
      await giveOrder(outbox, key, order, stamp);
      return c.json({ changed: 1 });
    })
    .post("/answer", async (c) => {
      const { key, id, verdict } = await bodyOf(c, answerSchema);
      await outbox.answer(key, id, verdict, c.get("user"));
      return c.json({ changed: 1 });
    })
    .post("/resume", async (c) => c.json({ wasPaused: await outbox.tryNow() }))
    .post("/bulk-preview", async (c) => {
      const { filter, order } = await bodyOf(c, bulkSchema);
      return c.json(await previewBulk(outbox, filter, order));
    })
    .post("/bulk-order", async (c) => {
      const { filter, order, stamp } = await bodyOf(c, bulkSchema.extend({ stamp: z.string() }));
      return c.json({ changed: await giveBulkOrder(outbox, filter, order, stamp) });
    });
}

async function bodyOf<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const body: unknown = await c.req.json().catch((cause) => {
    throw new AcpRetryError("bad-input", "the body is not JSON", { cause });
  });
  return check(schema, body, "body");
}

function searchFrom(query: unknown): Search {
  const { q, state, cause, conversation, since } = check(searchSchema, query, "query");
  const states =
    state === "held" ? statesIn("held") : state === "running" ? statesIn("in-flight") : state && [state];
  return {
    words: q.match(/\S+/g) ?? [],
    states,
    cause,
    conversationId: conversation && conversationIdOf({ key: "", conversation }),
    since: since === undefined ? undefined : startOf(since),
  };
}
