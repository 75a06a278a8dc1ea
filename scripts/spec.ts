// Writes the generated parts of spec/ from the source. With --check it only says whether they are current.
import { readFileSync, writeFileSync } from "node:fs";
import { z } from "zod";
import * as extension from "../src/acp/extension.js";
import { LEDGER_STATES } from "../src/core/ledger.js";
import { MOVES, STATE_NAMES, STATES, TRANSITIONS } from "../src/core/states.js";
import { CAUSES, EVIDENCE, VERDICTS } from "../src/core/verdicts.js";

const code = (word: string): string => `\`${word}\``;
const idOf = (state: string): string => state.replace("-", "_");

/** Padded as the formatter pads it, so that formatting changes nothing. */
function table(head: string[], rows: string[][]): string {
  const widths = head.map((_, at) => Math.max(...[head, ...rows].map((row) => row[at].length)));
  const lines = [head, widths.map((width) => "-".repeat(width)), ...rows];
  return lines.map((row) => `| ${row.map((cell, at) => cell.padEnd(widths[at])).join(" | ")} |`).join("\n");
}

const PARTS: Record<string, string> = {
  verdicts: table(
    ["Verdict", "Meaning"],
    Object.entries(VERDICTS).map(([verdict, meaning]) => [code(verdict), meaning]),
  ),
  evidence: table(
    ["`reason`", "Verdict", "Evidence about one attempt"],
    Object.entries(EVIDENCE).map(([reason, { verdict, meaning }]) => [code(reason), code(verdict), meaning]),
  ),
  causes: table(
    ["`cause`", "Transient", "Meaning"],
    Object.entries(CAUSES).map(([cause, { transient, meaning }]) => [
      code(cause),
      transient ? "yes" : "no",
      meaning,
    ]),
  ),
  states: table(
    ["State", "Phase", "Meaning"],
    Object.entries(STATES).map(([state, { phase, meaning }]) => [code(state), phase, meaning]),
  ),
  ledger: table(
    ["`state`", "Meaning"],
    Object.entries(LEDGER_STATES).map(([state, meaning]) => [code(state), meaning]),
  ),
  moves: table(
    ["Move", "When"],
    Object.entries(MOVES).map(([move, when]) => [code(move), when]),
  ),
  diagram: [
    "```mermaid",
    "stateDiagram-v2",
    ...STATE_NAMES.filter((state) => idOf(state) !== state).map((state) => `  ${idOf(state)}: ${state}`),
    "  [*] --> queued",
    ...STATE_NAMES.flatMap((state) =>
      Object.entries(TRANSITIONS[state]).map(([move, next]) => `  ${idOf(state)} --> ${idOf(next)}: ${move}`),
    ),
    "```",
  ].join("\n"),
};

function withParts(page: string): string {
  return page.replace(
    /(<!-- generated: (\w+) -->\n).*?(<!-- end -->)/gs,
    (_all, open, name, close) => `${open}\n${PARTS[name]}\n\n${close}`,
  );
}

/** A receiver ignores fields that it does not know, so the schema is that of what is accepted. */
function schema(current: string): string {
  const schemas = Object.entries(extension).filter(([, value]) => value instanceof z.ZodType);
  const $defs = Object.fromEntries(
    schemas.map(([name, value]) => {
      const { $schema: _, ...definition } = z.toJSONSchema(value as z.ZodType, { io: "input" });
      return [name[0].toUpperCase() + name.slice(1), definition];
    }),
  );
  const wanted = {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    title: "The acp-retry extension",
    $defs,
  };
  // Compared as data, since the formatter lays it out.
  return JSON.stringify(JSON.parse(current)) === JSON.stringify(wanted)
    ? current
    : `${JSON.stringify(wanted, null, 2)}\n`;
}

const FILES: Record<string, (current: string) => string> = {
  "spec/README.md": withParts,
  "spec/schema.json": schema,
};

for (const [path, generate] of Object.entries(FILES)) {
  const url = new URL(`../${path}`, import.meta.url);
  const current = readFileSync(url, "utf8");
  const wanted = generate(current);
  if (!process.argv.includes("--check")) writeFileSync(url, wanted);
  else if (wanted !== current) throw new Error(`${path} has drifted from the source. Run: npm run spec`);
}
