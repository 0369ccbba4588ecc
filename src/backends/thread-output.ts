import { Readable } from 'node:stream';
import { MessageChannel, receiveMessageOnPort, type MessagePort } from 'node:worker_threads';
import type { StreamName } from './output.ts';

// Node passes on what a thread prints only as that thread's event loop turns. Here the driver can read it at once.

/** A thread waits while the driver has this much of its output still to take. */
const MAX_UNREAD_BYTES = 256 * 1024;

/** A thread's end of one of its streams. */
export interface ThreadOutlet {
  readonly port: MessagePort;
  /** Shared memory, with the count of bytes that the driver has not taken. */
  readonly unread: Int32Array;
}

/** Called in a thread: sends what it writes to one of its streams through an outlet. */
export function printTo({ port, unread }: ThreadOutlet, name: StreamName): void {
  process[name]._writev = (writes, done) => {
    for (const { chunk, encoding } of writes) {
      // A copy, since a small Buffer lies in a pool, all of which would be sent.
      const bytes = new Uint8Array(typeof chunk === 'string' ? Buffer.from(chunk, encoding) : (chunk as Uint8Array));
      for (let count; (count = Atomics.load(unread, 0)) > MAX_UNREAD_BYTES;) Atomics.wait(unread, 0, count);
      Atomics.add(unread, 0, bytes.length);
      port.postMessage(bytes, [bytes.buffer]);
    }
    done();
  };
}

/** In the driver: an outlet for a thread, the stream of what it prints there, and a call for when it has ended. */
export function openThreadOutlet(): { outlet: ThreadOutlet; source: Readable; end(): void } {
  const { port1: own, port2: port } = new MessageChannel();
  const unread = new Int32Array(new SharedArrayBuffer(4));
  const source = new Readable({ read() {} });
  const takeWaiting = (chunks: Uint8Array[]): void => {
    for (let next; (next = receiveMessageOnPort(own));) chunks.push(next.message as Uint8Array);
    if (chunks.length > 0) source.push(Buffer.concat(chunks));
  };
  own.on('message', (bytes: Uint8Array) => takeWaiting([bytes])).unref();
  source.on('data', ({ length }: Buffer) => {
    Atomics.sub(unread, 0, length);
    Atomics.notify(unread, 0);
  });
  const end = (): void => {
    takeWaiting([]);
    source.push(null);
    own.close();
  };
  return { outlet: { port, unread }, source, end };
}
