import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { it } from "node:test";
import express from "express";
import { openOutbox } from "../../dist/index.js";
import { createUiHandler } from "../../dist/ui/index.js";
import { newUrl, skip } from "../postgres/cluster.js";
import { assertHas, rig, until } from "../rig/rig.js";
import { MID_ACTION, runWithPage, send, serve } from "./stage.js";

const OWN_TOKEN = "a-token-of-the-users-own";

async function stored(t, db, ...keys) {
  const outbox = await openOutbox({ db });
  t.after(() => outbox.close());
  for (const key of keys) await outbox.send({ key, prompt: `text of ${key}` });
  return outbox;
}

it("answers only to its token, its own host and its own origin", async (t) => {
  const stage = rig(t);
  const outbox = await stored(t, stage.db, "secret-key");
  const { origin, token, api, child, done } = await serve(stage);
  assert.match(origin, /^http:\/\/127\.0\.0\.1:/);
  assert.ok(token.length >= 32);

  const { stamp } = (await api("prompt?key=secret-key")).json;
  const order = { key: "secret-key", order: "cancel", stamp };
  for (const path of ["prompts", "prompts.csv", "overview", "needs-you", "prompt?key=secret-key", "other"]) {
    assert.equal((await send(`${origin}/api/${path}`)).status, 401, path);
  }
  for (const [headers, status] of [
    [{ authorization: "" }, 401],
    [{ authorization: `Bearer ${token}x` }, 401],
    [{ host: "rebound.example" }, 403],
    [{ host: "127.0.0.1.example" }, 403],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
    [{ "content-type": "text/plain" }, 415],
  ])
    assert.equal((await api("order", order, headers)).status, status, JSON.stringify(headers));
  assert.equal((await outbox.get("secret-key")).state, "queued");

  const page = await send(`${origin}/prompts`);
  assert.match(
    page.headers["content-security-policy"],
    /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  assert.doesNotMatch(page.text, new RegExp(`secret-key|${token}`));
  assert.equal((await send(origin, { host: "rebound.example" })).status, 403);
  assertHas((await api("prompts")).headers, { "cache-control": "no-store", "set-cookie": undefined });

  for (const [path, body, status, message] of [
    ["prompts?state=lost", undefined, 400, /query\.state/],
    ["prompts?since=yesterday", undefined, 400, /an age such as 8h/],
    ["prompts?page=0", undefined, 400, /page/],
    [`prompts?q=${"x".repeat(201)}`, undefined, 400, /at most 200/],
    ["prompt?key=other", undefined, 404, /other/],
    ["order", "{", 400, /not JSON/],
    ["order", { ...order, stamp: undefined }, 400, /stamp/],
    ["order", { ...order, key: "x".repeat(70_000) }, 413, /64 KiB/],
  ]) {
    const answer = await api(path, body);
    assert.equal(answer.status, status, path);
    assert.match(answer.json.error.message, message);
  }

  assert.equal((await api("order", order, { origin })).status, 200);
  assert.equal((await outbox.get("secret-key")).state, "cancelled");
  child.kill("SIGINT");
  assert.equal((await done).code, 0);
});

it("refuses a public address with no token of the user's own, a weak token, and a missing outbox", async (t) => {
  const stage = rig(t);
  const missing = await stage.cli("ui");
  assert.match(missing.stderr, /there is no outbox/);
  assert.equal(existsSync(stage.db), false);
  await stored(t, stage.db, "a");
  const open = await stage.cli("ui", "--host", "0.0.0.0");
  assert.match(open.stderr, /needs a token of your own\. Set ACP_RETRY_UI_TOKEN/);
  const weak = await stage.start(["ui"], { env: { ACP_RETRY_UI_TOKEN: "short" } }).done;
  assert.match(weak.stderr, /16 to 512 characters/);
  assert.deepEqual([missing.code, open.code, weak.code], [2, 2, 2]);
});

it("keeps the user's token from the agent and from the output", async (t) => {
  const stage = rig(t);
  const agent = ["sh", "-c", 'env > environment; exec "$@"', "sh", ...stage.target.slice(1)];
  const inbox = stage.inbox([{ key: "a", prompt: "a" }]);
  const env = { ACP_RETRY_UI_TOKEN: OWN_TOKEN, OTHER: "passed-on" };
  const flags = ["--ui", "--allow-host", "ops.example.com"];
  const { api, child, done, output } = await serve(stage, ["run", inbox, ...flags, "--", ...agent], { env });
  await until("the end of the batch", () => output.stderr.includes("The web page stays"));
  assert.equal((await api("overview", undefined, { host: "ops.example.com" })).json.counts.completed, 1);
  child.kill("SIGINT");
  const { code, stdout, stderr } = await done;
  assert.equal(code, 0);
  assert.match(stage.books.text("environment"), /passed-on/);
  assert.ok(!`${stage.books.text("environment")}${stdout}${stderr}`.includes(OWN_TOKEN));
});

for (const backEnd of ["SQLite", "Postgres"]) {
  it(`refuses an order about a hold that has since been sent again, on ${backEnd}`, {
    skip: backEnd === "Postgres" && skip,
  }, async (t) => {
    const db = backEnd === "Postgres" ? ["--db", await newUrl()] : [];
    const script = { solo: [MID_ACTION, MID_ACTION] };
    const { stage, api, atRest } = await runWithPage(t, script, ["solo"], ...db);
    await atRest();
    const [first] = (await api("needs-you")).json.groups[0].cases;
    assertHas(first.action, { title: "solo", outcome: "unknown" });
    const bulk = { filter: { state: "held", cause: "agent-exited" }, order: "resend" };
    const preview = (await api("bulk-preview", bulk)).json;
    const order = { key: "solo", order: "resend", stamp: first.stamp };
    const twice = await Promise.all([api("order", order), api("order", order)]);
    assert.deepEqual(twice.map(({ status }) => status).sort(), [200, 409]);

    await until("the second hold", async () => {
      const { state, attempts } = (await api("prompt?key=solo")).json;
      return state === "interrupted" && attempts === 2;
    });
    assert.equal((await api("order", order)).status, 409);
    assert.equal((await api("bulk-order", { ...bulk, stamp: preview.stamp })).status, 409);
    assert.deepEqual(stage.effects(), ["solo", "solo"]);
    const { faults } = (await api("chart?range=1h")).json;
    assert.equal(
      faults.reduce((sum, each) => sum + each),
      2,
    );
  });
}

it("mounts in Express, behind its login and its body parser", async (t) => {
  const outbox = await stored(t, ":memory:", "a");
  assert.throws(() => createUiHandler(outbox, {}), /give authorize or token/);
  const handler = createUiHandler(outbox, {
    basePath: "/admin/outbox/",
    allowedHosts: ["ops.example.com"],
    authorize: (_, incoming) => incoming?.user,
  });
  const login = (request, _, next) => {
    request.user = request.headers.cookie === "session=ada" && "Ada";
    next();
  };
  const server = express().use(express.json(), login).use("/admin/outbox", handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const base = `http://127.0.0.1:${server.address().port}/admin/outbox`;
  const asAda = { cookie: "session=ada", origin: "https://ops.example.com" };

  for (const address of [base, `${base}/`])
    assert.match((await send(address)).text, /src="\/admin\/outbox\/assets\/page\.js"/);
  assert.equal((await send(`${base}/assets/page.js`)).status, 200);
  assert.equal((await send(`${base}/api/prompts`)).status, 401);
  assert.equal((await handler.fetch(new Request(`${base}/api/prompts`))).status, 401);
  const { stamp } = (await send(`${base}/api/prompt?key=a`, asAda)).json;
  const order = { key: "a", order: "cancel", stamp };
  assert.equal(
    (await send(`${base}/api/order`, { ...asAda, origin: "https://other.example" }, order)).status,
    403,
  );
  assert.equal((await send(`${base}/api/order`, asAda, order)).status, 200);
  assert.equal((await outbox.get("a")).state, "cancelled");
  await outbox.close();
  assert.equal((await send(`${base}/api/prompts`, asAda)).status, 503);
});
