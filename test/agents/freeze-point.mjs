// Loaded into `run` with --import. It freezes the process at one message, so that a check can kill just there.
// The URL's query has `at` ("prompt written" or "permission open"), the prompt's `text`, and a `mark` file.
import { writeFileSync } from "node:fs";
import { Socket } from "node:net";

const { at, text, mark } = Object.fromEntries(new URL(import.meta.url).searchParams);
const { write, push } = Socket.prototype;
let prompted = false;
let spent = false;

function freezeIf(point) {
  if (point !== at || spent) return;
  spent = true;
  writeFileSync(mark, "");
  process.kill(process.pid, "SIGSTOP");
}

Socket.prototype.write = function (chunk, ...rest) {
  const written = write.call(this, chunk, ...rest);
  if (String(chunk).includes('"session/prompt"') && String(chunk).includes(text)) {
    prompted = true;
    freezeIf("prompt written");
  }
  return written;
};

Socket.prototype.push = function (chunk, ...rest) {
  if (prompted && String(chunk).includes('"session/request_permission"')) freezeIf("permission open");
  return push.call(this, chunk, ...rest);
};
