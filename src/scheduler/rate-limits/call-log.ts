import type { RateLimit } from '../../plan/operators/partitions.ts';
import type { Ports } from '../../ports/index.ts';
import { isS3, joinLocation } from '../../ports/paths.ts';
import { messageOf } from '../../protocol/errors.ts';
import { LEASE_MS } from '../../protocol/rate-limit.ts';

/** So many permits cannot be granted before this time. */
export interface Rest {
  readonly count: number;
  readonly until: number;
}

/** One entry covers this part of the limit, for this part of the interval. */
const ENTRY_SHARE = 1 / 20;
/** The format's version, the time until which the calls count, their number, the application, and a unique id. */
const ENTRY = /^v1-(\d+)-(\d+)-(\w+)-\w+$/;

/**
 * Tells the next program which calls this one may have made. Each entry is stored before the calls that it covers, so a
 * kill loses none. An entry is an empty file whose name says it all, and so cannot be half written.
 */
export class CallLog {
  readonly #rateLimit: RateLimit;
  readonly #ports: Ports;
  readonly #appId: string;
  readonly #folder: string;
  /** The present entry: how many more calls it covers, and until when. */
  #cover: { count: number; readonly until: number } | undefined;
  #isRead = false;

  constructor(rateLimit: RateLimit, ports: Ports, appId: string, checkpointDir: string) {
    this.#rateLimit = rateLimit;
    this.#ports = ports;
    this.#appId = appId;
    this.#folder = joinLocation(checkpointDir, 'rate-limits', `${rateLimit.limit}-in-${rateLimit.intervalMs}ms`);
  }

  /** Counts one call against the present entry, unless that cannot cover it. */
  spend(): boolean {
    if (!this.#cover || this.#cover.count === 0 || this.#ports.clock.now() > this.#cover.until) return false;
    this.#cover.count--;
    return true;
  }

  /** The first call only reads, and gives the entries of other programs. Each later one stores an entry. */
  async extend(): Promise<Rest[]> {
    try {
      const others = await this.#readAndPrune();
      if (this.#isRead) return await this.#append().then(() => []);
      this.#isRead = true;
      return others;
    } catch (cause) {
      throw new Error(`Cannot keep count of the calls of a 'rateLimit' in ${this.#folder}: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async #append(): Promise<void> {
    const { clock, chance, disk } = this.#ports;
    const { limit, intervalMs } = this.#rateLimit;
    const cover = { count: Math.ceil(limit * ENTRY_SHARE), until: clock.now() + this.#coverMs };
    const name = ['v1', Math.ceil(cover.until + LEASE_MS + intervalMs), cover.count, this.#appId, chance.id()];
    const path = joinLocation(this.#folder, name.join('-'));
    if (isS3(path)) await (await this.#ports.storeFor(path)).putEmpty(path);
    else (await disk.create(path)).close();
    this.#cover = cover;
  }

  /** It is never so short that storing the entry would use it up. */
  get #coverMs(): number {
    return Math.max(this.#rateLimit.intervalMs * ENTRY_SHARE, isS3(this.#folder) ? 5000 : 1000);
  }

  async #readAndPrune(): Promise<Rest[]> {
    const { clock, disk } = this.#ports;
    const folder = this.#folder;
    const store = isS3(folder) ? await this.#ports.storeFor(folder) : undefined;
    if (!store) await disk.makeFolder(folder);
    const names = store
      ? (await store.contentsOf(folder)).map((path) => path.slice(folder.length + 1))
      : await disk.namesIn(folder);
    // An entry that ends later than this was stored by a clock that was ahead.
    const latest = clock.now() + this.#coverMs + LEASE_MS + this.#rateLimit.intervalMs;
    const others: Rest[] = [];
    for (const name of names) {
      const [, until, count, appId] = ENTRY.exec(name) ?? [];
      if (until === undefined) continue;
      if (Number(until) <= clock.now()) await (store ?? disk).remove(joinLocation(folder, name));
      else if (appId !== this.#appId) others.push({ count: Number(count), until: Math.min(Number(until), latest) });
    }
    return others;
  }
}
