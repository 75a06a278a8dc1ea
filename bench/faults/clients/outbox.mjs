// acp-retry's library, as built: outbox.mjs FOLDER default|claude|gemini|verify|ledger
import { openOutbox } from "../../../dist/index.js";
import { booksIn } from "../../../test/rig/books.mjs";
import { promptFor, workIn } from "./work.mjs";

const HELD = ["in-doubt", "interrupted"];
const [folder, variant] = process.argv.slice(2);
const { agent, address, isBatch, books, todo, finish } = workIn(folder);

/** The user's own system, which knows whether a refund was made. */
function isDone(key) {
  const { cwd } = todo.find((entry) => entry.key === key);
  return booksIn(cwd).lines("effects").includes(key);
}

/** A real agent is known by its command. Ours has to be named, and then gets the same witness. */
function witnessedAs(name) {
  return { agent: { ...agent, env: { ACTS_AS: name, HOME: folder } }, witness: name };
}

const VARIANTS = {
  default: { agent },
  claude: witnessedAs("claude"),
  gemini: witnessedAs("gemini"),
  verify: { agent, onInterrupted: "continue", verify: ({ key }) => (isDone(key) ? "done" : "not-done") },
  ledger: { connect: address },
};

const outbox = await openOutbox({
  db: books.path("outbox.db"),
  permissions: "approve-all",
  onWarning: (message) => books.add("warnings", message),
  ...VARIANTS[variant],
});
const send = (entry) => outbox.send({ ...entry, prompt: promptFor(entry.key) });
// A batch is left to run, and the person looks at its holds only afterwards.
if (isBatch) {
  for (const entry of todo) await send(entry);
  await Promise.all(todo.map(({ key }) => outbox.settled(key)));
}
for (const entry of todo) {
  const { key } = entry;
  await send(entry);
  let record = await outbox.settled(key);
  while (HELD.includes(record.state)) {
    // What a person would do. It is done at once, so an old turn that could still act would act twice.
    books.add("held", key);
    await outbox.resolve(key, isDone(key) ? "done" : "resend");
    record = await outbox.settled(key);
  }
  if (record.state !== "completed") throw new Error(`${key} is stuck: ${JSON.stringify(record)}`);
  finish(key, record.text);
}
await outbox.close();
