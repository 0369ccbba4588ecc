import { basename, resolve } from 'node:path';
import { crc32 } from 'node:zlib';
import type { InspectionEvent } from 'xstate';
import { currentAmbient } from '../executor/task-context.ts';
import type { Chance, FileReader, InputFiles, Ports } from '../ports/index.ts';
import { nodeInput } from '../ports/node-input.ts';
import { isWithin } from '../ports/paths.ts';
import { storeOn } from '../ports/s3/object-store.ts';
import { SUCCESS_MARKER } from '../ports/store.ts';
import { type EventLoop, Lane } from './event-loop.ts';
import type { MemoryDisk } from './memory-disk.ts';
import type { Defer, MemoryS3 } from './memory-s3.ts';

/** What the simulated processes have in common. */
export interface World {
  readonly loop: EventLoop;
  readonly disk: MemoryDisk;
  readonly s3: MemoryS3;
  readonly chance: Chance;
  warn(message: string): void;
  inspect(process: SimulatedProcess, event: InspectionEvent): void;
}

/** Ids count up, so that they are short and stay the same while a schedule shrinks. */
export function seededChance(seed: number, prefix = 'n'): Chance {
  let [ids, state] = [0, seed];
  return {
    id: () => `${prefix}${ids++}`,
    random() {
      state = (state + 0x9e3779b9) | 0;
      const mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
      const stirred = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
      return ((stirred ^ (stirred >>> 15)) >>> 0) / 2 ** 32;
    },
  };
}

/** One simulated process: the driver, an executor, or a cluster's worker or relay. It reaches the world only through its ports. */
export class SimulatedProcess {
  readonly name: string;
  readonly ports: Ports;
  readonly handles = new Set<{ readonly path: string }>();
  /** What the garbage collector would call. Until the program is over, it collects nothing. */
  readonly finalizers: (() => void)[] = [];
  readonly keepAlives = new Set<() => void>();
  /** It is a cluster's worker or relay, which runs sessions and none of the program. */
  readonly isBackground: boolean;
  frozen = false;
  readonly loop: EventLoop;
  /** By attempt. Work outside attempts has the lane named ''. */
  readonly #lanes = new Map<string, Lane>();
  readonly #timers: Lane;

  constructor(name: string, world: World, isBackground = false) {
    const { loop, chance, warn } = world;
    this.name = name;
    this.loop = loop;
    this.isBackground = isBackground;
    this.#timers = new Lane(isBackground);
    const disk = world.disk.portFor({ handles: this.handles, defer: (work) => loop.defer(this.currentLane, work) });
    this.ports = {
      clock: {
        now: () => loop.now,
        cpuNow: () => 0,
        after: (delayMs, callback) => loop.after(delayMs, this.#timers, callback),
        soon: (callback) => loop.post(this.currentLane, () => void callback()),
        keepAlive: () => {
          const release = (): void => void this.keepAlives.delete(release);
          this.keepAlives.add(release);
          return release;
        },
      },
      chance,
      disk,
      input: this.#input(world.disk, disk.open),
      storeFor: async () => storeOn(world.s3.requestsFor(this.#deferRequest)),
      collector: { whenUnreachable: (_, callback) => void this.finalizers.push(callback) },
      warn,
      inspect: (event) => world.inspect(this, event),
    };
  }

  get currentLane(): Lane {
    return this.laneOf(currentAmbient()?.context.attemptId ?? '');
  }

  laneOf(attemptId: string): Lane {
    const lane = this.#lanes.get(attemptId) ?? Object.assign(new Lane(this.isBackground), { closed: this.frozen });
    this.#lanes.set(attemptId, lane);
    return lane;
  }

  /** Nothing that it waits for ever comes, so it runs no callback and cleans nothing up, like a process that died. */
  freeze(): void {
    this.frozen = true;
    for (const lane of [this.#timers, ...this.#lanes.values()]) this.loop.close(lane);
  }

  /** An attempt's requests to S3 keep their order. The driver's do not, so each has a lane of its own. */
  readonly #deferRequest: Defer = (operation, delayMs = 0) => {
    const lane = currentAmbient() ? this.currentLane : this.laneOf(`request ${this.#lanes.size}`);
    this.loop.pause(lane, delayMs);
    return this.loop.defer(lane, operation);
  };

  /** The real disk, and on top of it whatever the program has saved. */
  #input(saved: MemoryDisk, openSaved: InputFiles['open']): InputFiles {
    const real = <T>(work: () => Promise<T>): Promise<T> => this.loop.deferReal(this.currentLane, work);
    return {
      async list(patterns) {
        const lists = [];
        for (const pattern of patterns) {
          const root = resolve(pattern);
          const isSaved = saved.files.has(root) || saved.files.has(resolve(root, SUCCESS_MARKER));
          const parts = [...saved.files].filter(([path]) => isWithin(path, root) && basename(path) !== SUCCESS_MARKER);
          const files = parts.map(([path, { bytes }]) => ({ path, size: bytes.length, version: String(crc32(bytes)) }));
          lists.push(
            isSaved ? files.sort((a, b) => (a.path < b.path ? -1 : 1)) : await real(() => nodeInput.list([pattern])),
          );
        }
        return lists.flat();
      },
      open: async (path): Promise<FileReader> => {
        if (saved.files.has(path)) return openSaved(path);
        const { size } = await real(() => withInput(path, async (file) => file));
        const handle = { path };
        this.handles.add(handle);
        return {
          size,
          read: (position, length) => real(() => withInput(path, (file) => file.read(position, length))),
          close: () => void this.handles.delete(handle),
        };
      },
    };
  }
}

/** No real descriptor outlives one operation, since a frozen process would never close it. */
async function withInput<T>(path: string, use: (file: FileReader) => Promise<T>): Promise<T> {
  const file = await nodeInput.open(path);
  return use(file).finally(file.close);
}
