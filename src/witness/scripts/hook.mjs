// hook.sh, for a system without bash.
import { text } from "node:stream/consumers";
import { ask, NO_ANSWER, tell } from "./ask.mjs";

const [mode] = process.argv.slice(2);
const event = await text(process.stdin);
const answer = mode === "tell" ? tell("hook", event) : await ask("hook", event);
if (answer) process.stdout.write(answer);
if (answer === null && mode === "gate") {
  console.error(NO_ANSWER);
  process.exitCode = 2;
}
