import assert from "node:assert/strict";
import { test } from "node:test";
import { parseAddress } from "../../src/store/postgres/address.js";

const parse = (rest) => parseAddress(`postgres://u:hunter2@/d${rest}`, "acp_retry");

test("a parameter of ours that the driver would ignore is refused", () => {
  for (const rest of [
    "?sslmode=require?schema=test",
    "?schema=test?sslmode=require",
    "?sslmode=require?pool_size=2",
    "?sslmode=require;schema=test",
    "?sslmode=require schema=test",
    "?sslmode=require%26schema%3Dtest",
    "?sslmode=require&amp;schema=test",
    "?sslmode=require&?schema=test",
    "??schema=test",
    "&schema=test",
    "?Schema=test",
    "?shema=test",
    "?currentSchema=test",
    "?search_path=test",
    "?schema=real&schema=test",
    "?schema=",
    "?poolSize=2",
    "#schema=test",
  ]) {
    assert.throws(() => parse(rest), { code: "bad-input", message: /^(?!.*hunter2)/ }, rest);
  }
});

test("other programs' parameters are let through", () => {
  for (const [rest, schema] of [
    ["?sslmode=require&schema=test", "test"],
    ["?schema=test&schema=test&", "test"],
    ["?schema=test&currentSchema=app", "test"],
    ["?options=-c%20search_path%3Dapp&connection_limit=1", "acp_retry"],
    ["?sslrootcert=/etc/schemas/ca.pem", "acp_retry"],
  ]) {
    assert.equal(parse(rest).schema, schema, rest);
  }
});
