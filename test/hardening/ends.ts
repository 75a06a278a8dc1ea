// Both ends of a `Stream` in one process, with no timers between them.
import { setImmediate as nextTurn } from "node:timers/promises";

/** Speaks over a stream, and hands all that arrives to `receive`. */
export function endOf(stream, receive = (_message) => {}) {
  const writer = stream.writable.getWriter();
  const seen = [];
  const ended = (async () => {
    for await (const message of stream.readable) {
      seen.push(message);
      receive(message);
    }
  })()
    .catch(() => {})
    .finally(() => {
      self.open = false;
    });
  const self = {
    seen,
    ended,
    open: true,
    write: (value) => void writer.write(value).catch(() => {}),
    send: (message) => self.write({ jsonrpc: "2.0", ...message }),
    close: () => writer.close().catch(() => {}),
    /** Gives the reply, or undefined if the stream ends first. */
    async request(id, method, params) {
      self.send({ id, method, params });
      const reply = () => seen.find((message) => message?.id === id && message.method === undefined);
      await soon(`the reply to ${method}`, () => !self.open || reply());
      return reply();
    },
  };
  return self;
}

export function pair() {
  const [there, back] = [new TransformStream(), new TransformStream()];
  return [
    { readable: back.readable, writable: there.writable },
    { readable: there.readable, writable: back.writable },
  ];
}

/** Like the rig's `until`, for what takes a few turns of the event loop. */
export async function soon(what, holds) {
  const end = Date.now() + Number(process.env.TEST_PATIENCE_MS ?? 90_000);
  for (let turns = 0; !holds(); turns++) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}`);
    await (turns < 50 ? nextTurn() : new Promise((resolve) => setTimeout(resolve, 2)));
  }
}
