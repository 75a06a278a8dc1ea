import { FilePen, FileSearch, Globe, type LucideIcon, Terminal, Trash2, Wrench } from "lucide-preact";
import type { VNode } from "preact";
import type { ActionStep, Tone } from "../wire.js";
import { FileDiff } from "./diff.js";
import { Pill, Text } from "./parts.js";

const ICONS: Readonly<Record<string, LucideIcon>> = {
  execute: Terminal,
  edit: FilePen,
  move: FilePen,
  delete: Trash2,
  read: FileSearch,
  search: FileSearch,
  fetch: Globe,
};

const OUTCOMES: Readonly<Record<ActionStep["outcome"], readonly [string, Tone]>> = {
  waiting: ["Needs approval", "warn"],
  running: ["Running", "busy"],
  completed: ["Ran", "good"],
  failed: ["Failed", "bad"],
  refused: ["Not run", "plain"],
  unknown: ["Result unknown", "warn"],
};

/** One tool call with its result. */
export function Action({ action }: { action: ActionStep }): VNode {
  const { kind, title, outcome, exitCode, output, input, diffs } = action;
  const Icon = (Object.hasOwn(ICONS, kind) && ICONS[kind]) || Wrench;
  const [label, tone] = OUTCOMES[outcome];
  return (
    <div class={`action ${outcome}`}>
      <div class="action-head">
        <Icon />
        <code>
          <Text of={title} />
        </code>
        <Pill tone={tone}>{exitCode === undefined ? label : `${label}, exit ${exitCode}`}</Pill>
      </div>
      {input && (
        <details>
          <summary>Input</summary>
          <pre>
            <Text of={input} />
          </pre>
        </details>
      )}
      {diffs?.map((diff, index) => (
        <FileDiff key={index} diff={diff} />
      ))}
      {output && (
        <pre>
          <Text of={output.trimEnd()} />
        </pre>
      )}
    </div>
  );
}
