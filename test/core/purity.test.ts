import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

const CORE = new URL("../../src/core/", import.meta.url);
const COMMENTS = /\/\*[\s\S]*?\*\/|\/\/.*/g;
const SPECIFIERS = /\b(?:from|import)\s*"([^"]*)"/g;
/** Writing a given time in ISO 8601 reads neither the clock nor the time zone. */
const OUTSIDE_WORLD =
  /\bDate\b(?!\([\w.]+\)\.toISOString\(\))|Math\.random|\b(?:performance|crypto|process|console|globalThis)\.\w|\b(?:set(?:Timeout|Interval|Immediate)|fetch|import|require)\(/;

const sources = readdirSync(CORE).map((name) => ({
  name,
  code: readFileSync(new URL(name, CORE), "utf8").replace(COMMENTS, ""),
}));

test("the core imports nothing outside itself", () => {
  const imports = sources.flatMap(({ name, code }) =>
    [...code.matchAll(SPECIFIERS)].map(([, specifier]) => ({ name, specifier })),
  );
  assert.ok(imports.length > 0);
  assert.deepEqual(
    imports.filter(({ specifier }) => !/^\.\/[\w-]+\.js$/.test(specifier)),
    [],
  );
});

test("the core uses no clock, randomness or I/O", () => {
  for (const { name, code } of sources) assert.equal(OUTSIDE_WORLD.exec(code)?.[0], undefined, name);
});
