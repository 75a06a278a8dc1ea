import type { AnyMessage, Stream } from "@agentclientprotocol/sdk";
import {
  AbstractMessageReader,
  AbstractMessageWriter,
  type DataCallback,
  type Disposable,
  type Message,
  type MessageReader,
  type MessageWriter,
} from "vscode-jsonrpc/node";
import { CANCEL_REQUEST } from "../acp/methods.js";
import { fieldsOf } from "../core/fields.js";

/** What a `MessageConnection` sends for a `CancellationToken`, and listens for. */
const VSCODE_CANCEL = "$/cancelRequest";

/** A `Stream` as the reader and writer for `createMessageConnection`. Disposing of them closes the stream. */
export function fromStream(stream: Stream): { reader: MessageReader; writer: MessageWriter } {
  return { reader: new StreamReader(stream.readable), writer: new StreamWriter(stream.writable) };
}

class StreamReader extends AbstractMessageReader {
  private readonly source: ReadableStreamDefaultReader<AnyMessage>;

  constructor(readable: Stream["readable"]) {
    super();
    this.source = readable.getReader();
  }

  listen(callback: DataCallback): Disposable {
    this.pump(callback)
      .catch((error: unknown) => this.fireError(error))
      .finally(() => this.fireClose());
    return { dispose: () => this.dispose() };
  }

  private async pump(callback: DataCallback): Promise<void> {
    for (let next = await this.source.read(); !next.done; next = await this.source.read()) {
      const { method, params } = fieldsOf(next.value);
      const cancel = { jsonrpc: "2.0", method: VSCODE_CANCEL, params: { id: fieldsOf(params).requestId } };
      callback(method === CANCEL_REQUEST ? cancel : next.value);
    }
  }

  override dispose(): void {
    super.dispose();
    this.source.cancel().catch(() => {});
  }
}

class StreamWriter extends AbstractMessageWriter implements MessageWriter {
  private readonly sink: WritableStreamDefaultWriter<AnyMessage>;

  constructor(writable: Stream["writable"]) {
    super();
    this.sink = writable.getWriter();
  }

  async write(message: Message): Promise<void> {
    const { method, params } = fieldsOf(message);
    const cancel = { jsonrpc: "2.0", method: CANCEL_REQUEST, params: { requestId: fieldsOf(params).id } };
    try {
      await this.sink.write((method === VSCODE_CANCEL ? cancel : message) as AnyMessage);
    } catch (error) {
      this.fireError(error, message);
      throw error;
    }
  }

  end(): void {
    this.sink.close().catch(() => {});
  }

  override dispose(): void {
    super.dispose();
    this.end();
  }
}
