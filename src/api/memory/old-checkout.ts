// A conversation keeps the absolute folder that it was given. So an outbox that was copied or restored into another
// checkout would have the agent work in the one that it came from. Each outbox notes where it is, to notice that.
import { existsSync } from "node:fs";
import { isInside } from "../../base/is-inside.js";
import { folderOf } from "../../core/admission.js";
import { AcpRetryError } from "../../core/errors.js";
import { phaseOf } from "../../core/states.js";
import { storedPrompts } from "../../store/reads.js";
import type { Store } from "../../store/store.js";
import { type Location, realPath } from "./location.js";

interface Place {
  readonly name: string;
  readonly project: string;
}

export async function refuseOldCheckout(
  store: Store,
  { name, project }: Location,
  { acceptRestored }: { readonly acceptRestored?: boolean | undefined },
): Promise<void> {
  if (project === null) return;
  const note = await store.setting("note");
  const old = note === null ? null : (JSON.parse(note) as Place);
  if (old?.name === name) return;
  if (old !== null && old.project !== project && !acceptRestored) {
    // Nothing can run in a folder that is gone. The note stays, since a new clone may yet be made there.
    if (!existsSync(old.project)) return;
    await refuseTies(store, old, { name, project });
  }
  await store.updateSetting("note", () => JSON.stringify({ name, project } satisfies Place));
}

async function refuseTies(store: Store, old: Place, now: Place): Promise<void> {
  for await (const { view } of storedPrompts(store, {})) {
    const { prompt, conversation } = view;
    // A conversation with a name can get more prompts, even after its last one is final.
    if (conversation.name === null && phaseOf(prompt.state) === "final") continue;
    const folder = realPath(folderOf(conversation, now.project));
    // One checkout may lie inside the other, as a worktree can.
    const isInNew = isInside(folder, now.project) && !isInside(old.project, now.project);
    if (!isInside(folder, old.project) || isInNew) continue;
    const tied = conversation.name === null ? prompt.key : `the conversation ${conversation.name}`;
    throw new AcpRetryError(
      "store-refused",
      `the outbox ${now.name} came from ${old.project}, and ${tied} would still work in ${folder}. Nothing was ` +
        "stored or sent. Next: to let it work there, add the option acceptRestored; or put the outbox back.",
    );
  }
}
