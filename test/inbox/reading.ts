import { type InboxItem, type Reading, readInbox } from "../../src/inbox/read.js";

/** The size of a chunk from a file stream. */
const FILE_CHUNK = 64 * 1024;

export async function collect(source: AsyncIterable<Uint8Array>, reading?: Reading): Promise<InboxItem[]> {
  const items: InboxItem[] = [];
  for await (const item of readInbox(source, reading)) items.push(item);
  return items;
}

/** Reads an inbox in chunks whose sizes go round `sizes`. */
export function read(
  inbox: string | Uint8Array,
  sizes: number[] = [FILE_CHUNK],
  reading?: Reading,
): Promise<InboxItem[]> {
  const bytes = Buffer.from(inbox);
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for (let at = 0, turn = 0; at < bytes.length; turn++) {
      const end = at + (sizes[turn % sizes.length] ?? FILE_CHUNK);
      yield bytes.subarray(at, end);
      at = end;
    }
  }
  return collect(chunks(), reading);
}

/** Each item as "LINE KEY", "LINE error" or "LINE warning". */
export function outline(items: InboxItem[]): string[] {
  return items.map((item) => `${item.line} ${item.type === "entry" ? item.entry.key : item.type}`);
}

export function keys(items: InboxItem[]): string[] {
  return items.flatMap((item) => (item.type === "entry" ? [item.entry.key] : []));
}

export function firstError(items: InboxItem[]): string {
  return items.flatMap((item) => (item.type === "error" ? [item.message] : []))[0] ?? "no error";
}

export function line(key: string, prompt = "Go"): string {
  return JSON.stringify({ key, prompt });
}
