import type { AnyMessage, Stream } from "@agentclientprotocol/sdk";
import type { Message, MessageReader, MessageWriter } from "vscode-jsonrpc";

/** The reader and writer of an ACP peer as the SDK's `Stream`. It listens to the reader, and disposes of both. */
export function toStream(reader: MessageReader, writer: MessageWriter): Stream {
  let isOpen = true;
  const readable = new ReadableStream<AnyMessage>({
    start(controller: ReadableStreamDefaultController<AnyMessage>): void {
      const end = (error?: unknown): void => {
        if (!isOpen) return;
        isOpen = false;
        if (error === undefined) controller.close();
        else controller.error(error);
      };
      // A reader decodes one message in each turn of the event loop, and tells of its close before it has caught up.
      let heard = false;
      const endWhenQuiet = (error?: unknown): void => {
        heard = false;
        setImmediate(() => setImmediate(() => (heard ? endWhenQuiet(error) : end(error))));
      };
      reader.onClose(() => endWhenQuiet());
      // A message that could not be read may be the answer that someone waits for.
      reader.onError(endWhenQuiet);
      reader.listen((message) => {
        heard = true;
        if (isOpen) controller.enqueue(message as AnyMessage);
      });
    },
    cancel(): void {
      isOpen = false;
      reader.dispose();
    },
  });
  const close = (): void => {
    writer.end();
    writer.dispose();
  };
  const write = (message: AnyMessage): Promise<void> => writer.write(message as Message);
  return { readable, writable: new WritableStream<AnyMessage>({ write, close, abort: close }) };
}
