// Loaded into `run` with --import. It appends the word of each prompt that it writes to the file in the URL's query.
import { appendFileSync } from "node:fs";
import { Socket } from "node:net";

const file = decodeURIComponent(new URL(import.meta.url).search.slice(1));
const { write } = Socket.prototype;

Socket.prototype.write = function (chunk, ...rest) {
  const [, word] = /"session\/prompt".*Please record <(\w+)>/.exec(String(chunk)) ?? [];
  if (word !== undefined) appendFileSync(file, `${word}\n`);
  return write.call(this, chunk, ...rest);
};
