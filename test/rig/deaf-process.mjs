// Preloaded into the command, so that no signal of its reaches the process in the file "survivor", as if that were
// another user's. Each signal that it refuses is added to the file "refused".
import { booksIn } from "./books.mjs";

const books = booksIn(".");
const { kill } = process;
process.kill = (pid, signal) => {
  if (!books.lines("survivor").includes(pid)) return kill(pid, signal);
  books.add("refused", signal);
  throw Object.assign(new Error("kill EPERM"), { code: "EPERM" });
};
