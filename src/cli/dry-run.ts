// `run --dry-run`: prints what would be sent and what is done already. It stores nothing and starts no agent.
import type { InboxFile } from "../api/inbox-file.js";
import { type Preview, previewsOf } from "../api/preview.js";
import { foldersOf } from "../api/wiring.js";
import type { DeliveryFlags } from "./flags.js";
import { withOutbox } from "./outbox-from-flags.js";
import { textOf } from "./results.js";
import { printSheet } from "./sheet.js";
import { colorsFor, count, indent, log, print, printJson } from "./terminal.js";

export function dryRun({ entries }: InboxFile, flags: DeliveryFlags): Promise<void> {
  const { format } = flags;
  const folders = foldersOf(flags.cwd, flags.connect === undefined && flags.a2a === undefined);
  return withOutbox(flags, "look", "empty", async (outbox) => {
    const counts = { send: 0, wait: 0, skip: 0 };
    const sheet: object[] = [];
    let others = (await outbox.count()).queued ?? 0;
    for await (const preview of previewsOf(outbox, entries, folders)) {
      counts[preview.action]++;
      // A line that corrects a stored prompt has no state of its own yet.
      const state = preview.state ?? (others > 0 ? (await outbox.get(preview.key))?.prompt.state : null);
      if (state === "queued") others--;
      if (format === "json") printJson(preview);
      else if (format === "csv") sheet.push({ ...preview, prompt: textOf(preview.prompt) });
      else if (format === "text") print(describe(preview));
      else if (preview.action === "send") print(preview.key);
    }
    if (format === "csv") await printSheet(() => sheet);
    if (format === "quiet") return;
    const lines = [
      `${count(counts.send, "prompt")} would be sent, ${counts.skip} already done, ${counts.wait} waiting.`,
      others > 0 &&
        `The outbox also has ${count(others, "queued prompt")} from elsewhere, which a run delivers too.`,
      "This was a dry run: nothing was stored or sent.",
    ];
    log(`\n${lines.filter(Boolean).join("\n")}`, colorsFor(process.stderr).bold);
  });
}

function describe({ key, action, state, conversation, cwd, prompt, runAt }: Preview): string {
  if (action === "skip") return `${key}: already ${state}`;
  if (action === "wait")
    return `${key}: ${state === null || state === "queued" ? "behind a held prompt" : state}`;
  const place = conversation === null ? "" : `, conversation ${conversation}`;
  return `${key}: would be sent (in ${cwd}${place}${runAt === null ? "" : `, not before ${runAt}`})\n${indent(textOf(prompt))}`;
}
