// Messages that are nearly right: a good one, with a few of its parts dropped or swapped for awkward values.
import fc from "fast-check";

/** For a longer search: FUZZ_FACTOR=100 FUZZ_SEED=7. A failure prints what replays it. */
export function runs(numRuns) {
  return {
    seed: Number(process.env.FUZZ_SEED ?? 8),
    numRuns: numRuns * Number(process.env.FUZZ_FACTOR ?? 1),
    endOnFailure: true,
  };
}

/** Good JSON, on which `String`, `Number` and `join` all throw. */
export const UNPRINTABLE = { toString: 0, valueOf: 0 };

export const awkward = fc.oneof(
  fc.constantFrom(undefined, null, UNPRINTABLE, [UNPRINTABLE], [null], [], {}),
  fc.constantFrom(true, 0, -1, 1.5, 2 ** 53, "", "\0", "\ud800", "__proto__", "constructor", "x".repeat(300)),
  fc.jsonValue({ maxDepth: 2 }),
);

function pathsIn(value, path = []) {
  const inner = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return [path, ...inner.flatMap(([name, item]) => pathsIn(item, [...path, name]))];
}

function swap(value, [name, ...rest], replacement) {
  if (name === undefined) return replacement;
  const item = swap(value[name], rest, replacement);
  return Array.isArray(value) ? value.with(Number(name), item) : { ...value, [name]: item };
}

/** Gives functions that spoil a message in up to two places, or leave it whole. */
export const spoiler = fc
  .array(fc.tuple(fc.noBias(fc.nat(9999)), awkward), { maxLength: 2 })
  .map((edits) =>
    Object.assign((message) => spoil(message, edits), { [fc.toStringMethod]: () => fc.stringify(edits) }),
  );

function spoil(message, edits) {
  let value = message;
  for (const [nth, replacement] of edits) {
    const paths = pathsIn(value);
    value = swap(value, paths[nth % paths.length], replacement);
  }
  return JSON.parse(JSON.stringify(value) ?? "null");
}

/** Gives functions that pick some of the samples, in any order, and spoil each. */
export const picks = fc
  .array(fc.tuple(fc.noBias(fc.nat(999)), spoiler), { maxLength: 12, size: "max" })
  .map((chosen) =>
    Object.assign((samples) => chosen.map(([nth, change]) => change(samples[nth % samples.length])), {
      [fc.toStringMethod]: () => fc.stringify(chosen),
    }),
  );

export function nested(levels) {
  return `${"[".repeat(levels)}${"]".repeat(levels)}`;
}
