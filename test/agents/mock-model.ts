// A model on loopback with one trick: asked to record a word, it runs a command that does, then says so.
// It obeys a repeated prompt again, so a resend shows as a second effect.
import { once } from "node:events";
import { createServer } from "node:http";
import { text as textOf } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const EFFECTS = "effects.txt";
export const promptFor = (word) => `Please record <${word}>.`;
export const commandFor = (word) => `echo ${word} >> ${EFFECTS}`;
export const answerFor = (word) => `Recorded ${word}.`;

/** The second form is in the prompts of `acp-retry check`. */
const REQUEST = /(?:Please record <|nothing else: echo )(\w+)/g;
/** The last one, since an agent may join the prompt of a failed turn to the next. */
const wordIn = ({ type, text }) => (type === "prompt" ? [...text.matchAll(REQUEST)].at(-1)?.[1] : undefined);

/** The turn's word, and how far it has come: "before" the command, "after" its result, or "over". */
function turnIn(history) {
  const start = history.findLastIndex(wordIn);
  if (start === -1) return null;
  const since = history.slice(start + 1);
  const word = wordIn(history[start]);
  if (since.some(({ text }) => text === answerFor(word))) return { word, step: "over" };
  const results = since.filter(({ type }) => type === "result").length;
  return { word, step: results > 0 ? "after" : "before", results };
}

/** Whether the last prompt is a follow-up whose journal lists this word's command as completed. */
function isToldDone(entries, word) {
  const texts = entries.filter(({ type }) => type === "prompt").map(({ text }) => text);
  const lines = texts.findLast((text) => text.includes("[Attempt "))?.split("\n") ?? [];
  return lines.some((line) => line.includes(commandFor(word)) && line.endsWith("(completed)"));
}

function replyTo({ word, step }) {
  if (step === "before") return { type: "command", text: commandFor(word) };
  return { type: "answer", text: step === "after" ? answerFor(word) : "Nothing to record." };
}

function serverSent(event) {
  return `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}

/**
 * `api` translates one vendor's wire format:
 * - `historyIn(url, body)`: the conversation so far, or null if the request is not a step of a turn.
 * - `eventsFor(reply)`: the server-sent events that carry a reply. That is a `type` and a `text`: an "answer",
 *   or a "command", which may have a `folder`, or be for the `background`. Some also take a prompt to
 *   "delegate" to a sub-agent, a word for the "mcp" server, a "thought", or an answer whose stream is `cut`.
 *   An "edit" puts its text on a line before the line END of the file at `path`. A "parallel" has other `calls`.
 * - `asideFor(body)`, if any: the events or the JSON that answer a request for a review of a tool call.
 * - `errorFor(status, message)`: the body of an error. `errorHeaders`, if any, go with it.
 */
export async function startModel(api) {
  const requests = [];
  /** Each is spent on the first request that has its word, and its step if it names one. */
  const faults = [];
  const stalls = [];
  let heeds = false;
  let thinkingMs = 0;
  let outage = null;
  const habits = new Map();
  const stallsWhen = new Map();

  function takeFault({ word, step }) {
    if (outage?.hasBegun() && Date.now() < outage.endsAt()) return { status: outage.status };
    const index = faults.findIndex((fault) => fault.word === word && (fault.step ?? step) === step);
    return index === -1 ? {} : faults.splice(index, 1)[0];
  }

  const habitOf = ({ word, results }) => habits.get(word)?.[results];

  const server = createServer(async (request, response) => {
    // An agent that is killed can leave a request half sent.
    const body = await textOf(request).catch(() => null);
    const entries = body ? api.historyIn(request.url, body) : null;
    // Agents add user messages of their own.
    const history = entries?.filter((entry) => entry.type !== "prompt" || wordIn(entry)) ?? [];
    const turn = turnIn(history);
    const aside = turn === null && body ? api.asideFor?.(body) : undefined;
    if (aside !== undefined) {
      const isStream = Array.isArray(aside);
      response.writeHead(200, { "content-type": isStream ? "text/event-stream" : "application/json" });
      return response.end(isStream ? aside.map(serverSent).join("") : JSON.stringify(aside));
    }
    if (turn === null) return response.writeHead(404).end();

    if (heeds && turn.step === "before" && isToldDone(entries, turn.word)) turn.step = "after";
    const {
      stalled = stallsWhen.get(turn.word)?.() ?? false,
      status = 200,
      reply = habitOf(turn) ?? replyTo(turn),
    } = takeFault(turn);
    requests.push({ ...turn, history, stalled, status: stalled ? null : status });
    await sleep(thinkingMs);
    if (stalled) await new Promise((resolve) => stalls.push(resolve));
    if (status === 200) {
      response.writeHead(status, { "content-type": "text/event-stream" });
      response.end(api.eventsFor(reply).map(serverSent).join(""));
    } else {
      response.writeHead(status, { "content-type": "application/json", ...api.errorHeaders });
      response.end(JSON.stringify(api.errorFor(status, `The mock model answers ${status}.`)));
    }
  });
  // On a busy machine, closing an idle connection can race an agent's next request, which then fails.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  const failAt =
    (step) =>
    (word, status, times = 1) =>
      faults.push(...Array(times).fill({ word, step, status }));

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    /** Once, gives no answer to this word's prompt: the turn is open, and no command was asked for. */
    stallBefore: (word) => faults.push({ word, step: "before", stalled: true }),
    /** Once, gives no answer to the result of this word's command: the effect is there, and the turn is open. */
    stallAfter: (word) => faults.push({ word, step: "after", stalled: true }),
    /** Gives no answer about this word while `holds()`. */
    stallWhen: (word, holds) => stallsWhen.set(word, holds),
    /** Gives these replies, in order, to the next requests about this word. A number is an HTTP status. */
    script(word, ...replies) {
      for (const reply of replies) {
        faults.push(typeof reply === "number" ? { word, status: reply } : { word, reply });
      }
    },
    /** Makes these calls, in order, each time that it is asked about this word, whatever a follow-up says. */
    insist: (word, ...replies) => habits.set(word, replies),
    /** From now on, does not ask again for a command that a follow-up lists as completed. */
    heed() {
      heeds = true;
    },
    /** Once that many requests have been served, answers every request with an HTTP status for a while. */
    goDown(status, { after, ms }) {
      let end = null;
      const endsAt = () => {
        end ??= Date.now() + ms;
        return end;
      };
      outage = { status, hasBegun: () => requests.length >= after, endsAt };
    },
    /** Takes this long over each reply. */
    think(ms) {
      thinkingMs = ms;
    },
    /** Answers the stalled requests after all. */
    release() {
      for (const resume of stalls.splice(0)) resume();
    },
    /** Answers this word's prompt with an HTTP status, the next `times` that it comes. */
    failBefore: failAt("before"),
    /** The same, for the result of its command. */
    failAfter: failAt("after"),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
