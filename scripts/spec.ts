// Writes the generated parts of spec/ from src/core. With --check it only says whether they are current.
import { readFileSync, writeFileSync } from "node:fs";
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

const FILES: Record<string, (current: string) => string> = { "spec/README.md": withParts };

for (const [path, generate] of Object.entries(FILES)) {
  const url = new URL(`../${path}`, import.meta.url);
  const current = readFileSync(url, "utf8");
  const wanted = generate(current);
  if (!process.argv.includes("--check")) writeFileSync(url, wanted);
  else if (wanted !== current) throw new Error(`${path} has drifted from the source. Run: npm run spec`);
}
