import { connect, type Socket } from "node:net";
import type { Stream } from "@agentclientprotocol/sdk";
import type { Message } from "../core/link.js";
import { FrameReader } from "./frames.js";

export function connectTo(path: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = connect(path, () => resolve(socket)).once("error", reject);
  });
}

/** The same JSON lines as on stdio. Each side is read only as fast as the other takes it. */
export function socketStream(socket: Socket): Stream {
  let ended = false;
  const readable = new ReadableStream<Message>({
    start(controller: ReadableStreamDefaultController<Message>): void {
      const end = (error?: Error): void => {
        if (!ended) error === undefined ? controller.close() : controller.error(error);
        ended = true;
        socket.destroy();
      };
      const frames = new FrameReader({
        message: (message) => void (ended || controller.enqueue(message)),
        noise: () => {},
        down: ({ detail }) => end(new Error(detail)),
      });
      socket.on("data", (chunk: Buffer) => {
        frames.push(chunk);
        if ((controller.desiredSize ?? 0) < 0) socket.pause();
      });
      // A reset is only an end: as an error it would throw away the messages that came before it.
      socket.on("error", () => end()).on("close", () => end());
    },
    pull: () => void socket.resume(),
    cancel(): void {
      ended = true;
      socket.destroy();
    },
  });
  const writable = new WritableStream<Message>({
    write: (message) =>
      new Promise((resolve, reject) => {
        if (!socket.writable) reject(new Error("the socket is closed"));
        else if (socket.write(`${JSON.stringify(message)}\n`, (error) => (error ? reject(error) : resolve())))
          resolve();
      }),
    close: () => void socket.end(),
    abort: () => void socket.destroy(),
  });
  return { readable, writable } as unknown as Stream;
}
