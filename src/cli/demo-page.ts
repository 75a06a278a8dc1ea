// `demo --ui`: the web page on a scratch outbox, in which a scripted agent keeps working.
import { inScratch } from "../demo/demo.js";
import { Shop } from "../demo/shop.js";
import type { GlobalFlags } from "./flags.js";
import { openPage, type PageFlags, printAddress } from "./page.js";
import { onStopSignals } from "./signals.js";
import { log } from "./terminal.js";

export function serveDemo(flags: GlobalFlags & PageFlags): Promise<void> {
  const stopper = new AbortController();
  onStopSignals(() => stopper.abort());
  return inScratch(async (folder) => {
    if (flags.format === "text") log("Filling a scratch outbox with an hour's work, and a few crashes…");
    const shop = new Shop(folder);
    await shop.fillPast(stopper.signal);
    if (stopper.signal.aborted) return;
    const outbox = await shop.openLive();
    stopper.signal.addEventListener("abort", () => void outbox.leave("now"));
    try {
      const page = await openPage(outbox, flags);
      await outbox.start();
      printAddress(page, flags.format);
      await shop.keepBusy(outbox, stopper.signal).finally(page.close);
    } finally {
      await outbox.close();
    }
  });
}
