// A process that stores prompts: writer.ts NAME COUNT. Each line of stdin is the path of an outbox. It prints
// "ready" once loaded, then each key that it stored as soon as that is durable, then "closed".
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { systemClock } from "../../src/base/clock.js";
import { openStore } from "../../src/store/open-store.js";
import { submission } from "../core/subjects.js";

const [name, count] = process.argv.slice(2);
const say = (line) => writeSync(1, `${line}\n`);

// Loaded ahead, so that processes which are given a path together reach the file together.
await import("better-sqlite3");
await import("../../src/store/sqlite/sqlite-store.js");
say("ready");

for await (const path of createInterface({ input: process.stdin })) {
  const store = await openStore(path, { clock: systemClock, warn() {} });
  for (let index = 0; index < Number(count); index++) {
    const keys = [`${name}-${index}`, `shared-${index}`];
    for (const key of (await store.add(keys.map((key) => submission(key, { conversation: "all" })))).fresh)
      say(key);
  }
  await store.close();
  say("closed");
}
