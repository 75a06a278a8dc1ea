// A model on loopback with one trick: asked to record a word, it runs a command that does, then says so.
// It obeys a repeated prompt again, so a resend shows as a second effect.
import { once } from "node:events";
import { createServer } from "node:http";
import { text as textOf } from "node:stream/consumers";

export const EFFECTS = "effects.txt";
export const promptFor = (word) => `Please record <${word}>.`;
export const commandFor = (word) => `echo ${word} >> ${EFFECTS}`;
export const answerFor = (word) => `Recorded ${word}.`;

const wordIn = ({ type, text }) => (type === "prompt" ? /Please record <(\w+)>/.exec(text)?.[1] : undefined);

/** `api` translates one vendor's wire format. */
export async function startModel(api) {
  const requests = [];
  const stalls = new Set();

  const server = createServer(async (request, response) => {
    // An agent that is killed can leave a request half sent.
    const body = await textOf(request).catch(() => null);
    const entries = body === null ? null : api.historyIn(request.url, body);
    // Agents add user messages of their own.
    const history = entries?.filter((entry) => entry.type !== "prompt" || wordIn(entry)) ?? [];
    const word = history.map(wordIn).findLast(Boolean);
    if (word === undefined) return response.writeHead(404).end();

    const ran = history.at(-1).type === "result";
    const stalled = ran && stalls.delete(word);
    requests.push({ word, history, stalled });
    if (stalled) return;
    const reply = ran
      ? { type: "answer", text: answerFor(word) }
      : { type: "command", text: commandFor(word) };
    response.writeHead(200, { "content-type": "text/event-stream" }).end(api.eventsFor(reply));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    /** Once, gives no answer to the result of this word's command: the effect is there, and the turn is open. */
    stallAfter: (word) => stalls.add(word),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
