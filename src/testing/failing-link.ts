import type { AnyMessage, Stream } from "@agentclientprotocol/sdk";

/** Asked about each message. "cut-before" loses the message with the link; "cut-after" lets it arrive first. */
export type LinkCue = (
  message: AnyMessage,
  direction: "out" | "in",
) => "cut-before" | "cut-after" | false | undefined;

/** Passes a stream on until `cue` cuts it. Both ends then see it close, and neither gets an error to learn from. */
export function failingLink(stream: Stream, cue: LinkCue): Stream {
  const writer = stream.writable.getWriter();
  const reader = stream.readable.getReader();
  let isCut = false;
  const cut = (): void => {
    isCut = true;
    void Promise.allSettled([writer.close(), reader.cancel()]);
  };
  const pass = (message: AnyMessage, direction: "out" | "in", deliver: () => void): void => {
    if (isCut) return;
    const fault = cue(message, direction);
    if (fault !== "cut-before") deliver();
    if (fault) cut();
  };
  const readable = new ReadableStream<AnyMessage>({
    async pull(controller: ReadableStreamDefaultController<AnyMessage>): Promise<void> {
      const { done, value } = await reader.read();
      if (!done) pass(value, "in", () => controller.enqueue(value));
      if (done || isCut) controller.close();
    },
    cancel: cut,
  });
  const write = (message: AnyMessage): void =>
    pass(message, "out", () => void writer.write(message).catch(cut));
  return { readable, writable: new WritableStream<AnyMessage>({ write, close: cut, abort: cut }) };
}
