// The default outbox is in the current folder, so the same inbox, run from another folder, would be sent again.
// We remember which default outboxes were given each inbox file.
import { basename, dirname } from "node:path";
import * as z from "zod";
import { fingerprint } from "../../base/fingerprint.js";
import { AcpRetryError } from "../../core/errors.js";
import type { InboxEntry } from "../../inbox/entry.js";
import { DEFAULT_DB } from "../defaults.js";
import type { OutboxOptions } from "../options.js";
import { identityOf, realPath } from "./location.js";
import { openStateFolder, type StateFolder } from "./state-folder.js";

/** We know an inbox by some of its entries, since lines may be added to it, and its name may be used for another. */
const ENTRIES_KEPT = 200;
const OUTBOXES_KEPT = 8;

/** The latest first. */
const recordSchema = z.array(z.object({ id: z.string(), outbox: z.string(), entries: z.array(z.string()) }));
type Receiver = z.infer<typeof recordSchema>[number];

export class InboxMemory {
  private readonly outbox = realPath(DEFAULT_DB);
  private readonly receivers: Receiver[];
  /** The entries that outboxes at other paths were given. */
  private readonly elsewhere: Map<string, Receiver>;
  private readonly entries: string[] = [];
  private other: Receiver | undefined;
  private isKnownHere = false;
  private id: string | null = null;

  /** Nothing for an outbox that the user has named, and where there is nowhere to remember. */
  static of(
    path: string,
    db: string,
    options: Pick<OutboxOptions, "startAfresh" | "verifyFirst">,
  ): InboxMemory | undefined {
    const startAfresh = Boolean(options.startAfresh || options.verifyFirst);
    const file = realPath(path);
    // By its folder's identity and not its own, since editors replace a file to save it.
    const folder = identityOf(dirname(file));
    const state = db === DEFAULT_DB && folder !== null ? openStateFolder() : null;
    return state
      ? new InboxMemory(path, state, ["inbox", `${folder}`, basename(file)], startAfresh)
      : undefined;
  }

  private constructor(
    private readonly path: string,
    private readonly state: StateFolder,
    private readonly recordName: readonly string[],
    private readonly startAfresh: boolean,
  ) {
    this.receivers = state.read(recordName, recordSchema) ?? [];
    const others = this.receivers.filter(({ outbox }) => outbox !== this.outbox);
    this.elsewhere = new Map(others.flatMap((other) => other.entries.map((entry) => [entry, other])));
  }

  /** Takes each entry, as the file is read. */
  read({ key, conversation, cwd, content }: InboxEntry): void {
    if (this.entries.length >= ENTRIES_KEPT && this.elsewhere.size === 0) return;
    const entry = fingerprint([key, conversation, cwd, content]).slice(0, 12);
    if (this.entries.length < ENTRIES_KEPT) this.entries.push(entry);
    this.other ??= this.elsewhere.get(entry);
    this.isKnownHere ||= this.receivers.some(
      (each) => each.outbox === this.outbox && each.entries.includes(entry),
    );
  }

  /** Refuses the file if it was given to another outbox, and never to this one, whose `id` is null until it exists. */
  checkFor(id: string | null): void {
    this.id = id;
    // An outbox keeps its id when its project moves. An earlier one at this path is judged by its own record.
    if (this.other === undefined || this.other.id === id || this.isKnownHere || this.startAfresh) return;
    throw new AcpRetryError(
      "store-refused",
      `${this.path} was delivered by another outbox, ${this.other.outbox}, and the one in this folder would send ` +
        "it again. Nothing was stored or sent. Next: to send it afresh from here, add the option startAfresh; " +
        "to go on where it was, name that outbox with the option db.",
    );
  }

  /** Called only once the outbox has taken the entries, so that an inbox that was refused leaves no record. */
  stored(): void {
    const { id, outbox, entries } = this;
    if (id === null || entries.length === 0) return;
    const others = this.receivers.filter((each) => each.id !== id && each.outbox !== outbox);
    this.state.write(this.recordName, [{ id, outbox, entries }, ...others].slice(0, OUTBOXES_KEPT));
  }
}
