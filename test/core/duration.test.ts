import assert from "node:assert/strict";
import { test } from "node:test";
import { parseDuration } from "../../src/core/duration.js";

test("a duration is the same in every unit, with fractions and spaces around it", () => {
  for (const text of ["302400s", "5040m", "84h", "3.5d", " 0.5w\n"]) {
    assert.equal(parseDuration(text), 302_400_000, text);
  }
});

test("only zero needs no unit", () => {
  assert.equal(parseDuration("0"), 0);
  assert.throws(() => parseDuration("30"), { code: "bad-input", message: /"30".*30d/ });
});

test("text that could be misread as a shorter time is refused", () => {
  for (const text of ["", "d", "-1d", "1M", "1mo", "1y", "1ms", "1h30m", "1e3s", "1,5d", "1 000d", "0x1d"]) {
    assert.throws(() => parseDuration(text), { code: "bad-input" }, text);
  }
});
