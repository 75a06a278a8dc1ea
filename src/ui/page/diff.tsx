import { structuredPatch } from "diff";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Diff } from "../../core/transcript.js";
import { Text } from "./parts.js";

/** Two long texts with little in common would take seconds to compare. */
const MOST_EDITS = 1000;
const CLASSES: Readonly<Record<string, string>> = { "+": "added", "-": "removed", "@": "hunk" };

export function FileDiff({ diff }: { diff: Diff }): VNode {
  const lines = useMemo(() => linesOf(diff), [diff]);
  return (
    <figure class="diff">
      <figcaption>
        <Text of={diff.path} />
      </figcaption>
      <pre>
        {lines.map((line, index) => (
          <span key={index} class={CLASSES[line.charAt(0)]}>
            <Text of={line.replace(/\r$/, "") || " "} />
          </span>
        ))}
      </pre>
    </figure>
  );
}

/** An agent often gives only a piece of the file, so there are no line numbers to show. */
function linesOf({ oldText, newText, patch }: Diff): string[] {
  if (patch !== undefined) return patch.trimEnd().split("\n");
  const [before, after] = [oldText ?? "", newText ?? ""];
  const changes = structuredPatch("", "", before, after, "", "", { context: 3, maxEditLength: MOST_EDITS });
  const marked = (mark: string, text: string): string[] =>
    text === "" ? [] : text.split("\n").map((line) => mark + line);
  if (changes === undefined) return [...marked("-", before), ...marked("+", after)];
  return changes.hunks
    .flatMap(({ lines }, index) => (index === 0 ? lines : ["@@", ...lines]))
    .filter((line) => !line.startsWith("\\"));
}
