import { EventEmitter } from 'node:events';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type { Ports } from '../../ports/index.ts';
import type { Settings } from '../../protocol/settings.ts';
import { Spool } from './spool.ts';

/** Sources that can be read only once, and that some context has been given. A second RDD would find them empty. */
const taken = new WeakSet<object>();

/** The spools of a context's `fromAsync` RDDs. Executors fetch batches from here, so no disk has to be shared. */
export class Spools {
  readonly #settings: Settings;
  readonly #ports: Ports;
  readonly #spools = new Map<string, Spool>();

  constructor(settings: Settings, ports: Ports) {
    this.#settings = settings;
    this.#ports = ports;
  }

  /** Gives the id of a new spool, which lasts for as long as `owner` can be reached. */
  open(source: AsyncIterable<unknown>, owner: object): string {
    if (taken.has(source))
      throw new TypeError(
        'This source has been passed to fromAsync() before. Use the RDD that it gave, or a new source.',
      );
    // The iterator is made at once, since some, such as readline's, miss whatever comes before they exist.
    const iterator = source[Symbol.asyncIterator]();
    if ((iterator as object) === source || source instanceof EventEmitter) taken.add(source);
    // A stream keeps its error for its iterator. Until that is pulled, the error must not count as unhandled.
    if (source instanceof Readable) source.on('error', ignore);
    const id = this.#ports.chance.id();
    const path = join(this.#settings.scratchDir, `spool-${id}`);
    this.#spools.set(id, new Spool(source, iterator, path, this.#settings, this.#ports));
    this.#ports.collector.whenUnreachable(owner, this.#drop.bind(this, id));
    return id;
  }

  get(id: string): Spool {
    return this.#spools.get(id)!;
  }

  close(): void {
    for (const spool of this.#spools.values()) spool.close();
  }

  #drop(id: string): void {
    void this.get(id).remove();
    this.#spools.delete(id);
  }
}

function ignore(): void {}
