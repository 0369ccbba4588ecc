import { basename, dirname } from 'node:path';
import type { Instantiate } from '../closure/executor-side.ts';
import type { Context } from '../context/context.ts';
import type { StageCode } from '../executor/code-store.ts';
import { currentAmbient } from '../executor/task-context.ts';
import type { Cancel } from '../ports/index.ts';
import { isWithin } from '../ports/paths.ts';
import type { ToDriver, ToExecutor } from '../protocol/messages.ts';
import type { Settings } from '../protocol/settings.ts';
import type { AttemptRecord } from '../scheduler/tasks/attempt-record.ts';
import type { SimulatedBackend, ExecutorProcess } from './backend.ts';
import type { SimulatedCluster } from './cluster/cluster.ts';
import { isScratch } from './cluster/worker.ts';
import type { Lane } from './event-loop.ts';
import { diskError, type DiskWatcher } from './memory-disk.ts';
import type { World } from './process.ts';
import { type Fault, type FaultOf, type FileKind, isClusterFault } from './schedule.ts';

type CountedFault = FaultOf<'badEnvelope' | 'badRequest' | 'badS3Request'>;

export interface SimulatedRun {
  readonly world: World;
  readonly settings: Settings;
  readonly context: Context;
  readonly backend: SimulatedBackend;
  readonly cluster: SimulatedCluster | undefined;
  /** Records a fault that has happened, and the attempt that it happened to. */
  note(text: string, attemptId?: string): void;
  killDriver(): void;
}

/** A zombie whose stage does not start again goes on after this long. */
const MAX_ZOMBIE_MS = 500;

const FILE_NAMES = { any: /^/, cache: /^rdd_/, shuffle: /^shuffle/ };

/** Makes a schedule's faults happen, each at most once. */
export class Faults implements DiskWatcher {
  readonly #run: SimulatedRun;
  #faults: readonly Fault[];
  #launches = 0;
  readonly #timers: Cancel[] = [];
  /** Faults that are due, and wait for an operation that they can fail. */
  #armed: Fault[] = [];
  /** By attempt, the calls that it may make before it throws. */
  readonly #throwing = new Map<string, number>();
  /** Requests whose replies become failures, by executor and request id. */
  readonly #toFail = new Set<string>();
  #badWorker: { readonly workerId: string; readonly how: FaultOf<'badWorker'>['how'] } | undefined;
  readonly #zombies = new Set<{ readonly stageId: number; readonly lane: Lane; readonly ms: number }>();

  constructor(run: SimulatedRun, faults: readonly Fault[]) {
    this.#run = run;
    this.#faults = faults;
    const { world, cluster, note } = run;
    world.disk.watcher = this;
    world.s3.faultFor = (request, path) => {
      const fault = this.#countDown<'badS3Request'>((each) => each.kind === 'badS3Request' && each.request === request);
      if (fault)
        note(`A '${request}' request for ${path} meets with '${fault.how}'.`, currentAmbient()?.context.attemptId);
      return fault;
    };
    if (!cluster) return;
    cluster.broker.faultFor = (kind) => {
      const fault = this.#countDown<typeof kind>((each) => each.kind === kind);
      if (fault) note(`${kind === 'badEnvelope' ? 'An envelope' : 'A request'} meets with '${fault.how}'.`);
      if (fault) cluster.sessions.allowFor(fault);
      return fault;
    };
  }

  /** No more faults from now on. What is slow stays so until its time is up. */
  stop(): void {
    this.#faults = this.#armed = [];
    this.#throwing.clear();
    this.#badWorker = undefined;
    // The engine replaces a frozen executor only while the program waits, so one may still be there.
    for (const host of this.#run.backend.hosts.values()) if (host.isSuspended) host.die('was frozen to the end');
    for (const cancel of this.#timers) cancel();
  }

  /** The faults whose attempts have not been launched, as a run that takes over from this one would count them. */
  get remaining(): Fault[] {
    return this.#faults.map((fault) => ({ ...fault, attempt: Math.max(0, fault.attempt - this.#launches) }));
  }

  onLaunch(attempt: AttemptRecord): void {
    const ordinal = this.#launches++;
    const readsShuffle = attempt.task.set.event.parentStageIds.length > 0;
    const due = this.#faults.filter((fault) => fault.attempt <= ordinal && (fault.kind !== 'zombie' || readsShuffle));
    this.#faults = this.#faults.filter((fault) => !due.includes(fault));
    for (const fault of due) {
      if (fault.kind === 'throw') this.#throwing.set(attempt.attemptId, fault.after);
      else this.#timers.push(this.#run.world.loop.after(fault.after, undefined, () => this.#inject(fault, attempt)));
    }
  }

  onStageStart(stageId: number): void {
    for (const zombie of this.#zombies) {
      if (zombie.stageId !== stageId) continue;
      zombie.lane.pausedUntil = Math.min(zombie.lane.pausedUntil, this.#run.world.loop.now + zombie.ms);
      this.#zombies.delete(zombie);
    }
  }

  /** The current attempt's code, with a throw planted in it if one is due. */
  codeFor(code: StageCode): StageCode {
    const { context } = currentAmbient()!;
    const { attemptId, executorId } = context;
    const defect = this.#defectOf(executorId);
    if (defect === 'throws') throw new Error('The simulator makes every attempt on this worker throw.');
    if (defect === 'noPackage')
      throw Object.assign(new Error('The simulator took a package from this worker.'), { code: 'MODULE_NOT_FOUND' });
    let calls = this.#throwing.get(attemptId);
    if (calls === undefined) return code;
    const fail = (when: string): void => {
      if (!this.#throwing.delete(attemptId)) return;
      this.#run.note(`Attempt ${attemptId} throws ${when}.`, attemptId);
      throw new Error('The simulator made this attempt throw.');
    };
    if (calls === 0) fail('before its body starts');
    context.onCompletion(() => fail('after its body has ended'));
    const apply: ProxyHandler<() => unknown>['apply'] = (fn, self, args) => {
      calls!--;
      if (calls === 0) fail("at a call of one of the program's functions");
      return Reflect.apply(fn, self, args);
    };
    const trap =
      (instantiate: Instantiate): Instantiate =>
      (revive, common) => {
        const value = instantiate(revive, common);
        return typeof value === 'function' ? new Proxy(value as () => unknown, { apply }) : value;
      };
    return {
      ...code,
      closures: new Map([...code.closures].map(([packed, instantiate]) => [packed, trap(instantiate)])),
    };
  }

  onSent({ process }: ExecutorProcess, message: ToDriver): void {
    if (message.type !== 'request' || message.method !== 'askPeer' || !this.#disarm('failFetch')) return;
    this.#toFail.add(`${process.name} ${message.requestId}`);
    this.#run.note(`A request from executor ${process.name} to a peer fails.`);
  }

  onArriving({ process }: ExecutorProcess, message: ToExecutor): ToExecutor {
    if (message.type !== 'reply' || !this.#toFail.delete(`${process.name} ${message.requestId}`)) return message;
    return { type: 'reply', requestId: message.requestId, failure: 'The simulator made this request fail.' };
  }

  beforeRead(path: string): void {
    if (this.#defectAt(path) !== 'badReads' && !this.#disarm('failRead', path)) return;
    this.#run.note(`A read of ${basename(path)} fails.`, currentAmbient()?.context.attemptId);
    throw diskError('EIO', 'i/o error', path);
  }

  beforeWrite(path: string): void {
    if (this.#defectAt(path) !== 'fullDisk' && !this.#disarm('failWrite', path)) return;
    this.#run.note(`A write to ${basename(path)} fails.`, currentAmbient()?.context.attemptId);
    throw diskError('ENOSPC', 'no space left on device', path);
  }

  afterWrite(path: string): void {
    const fault = this.#disarm('damage', path);
    if (fault) this.#damage(fault, path);
  }

  #inject(fault: Fault, { attemptId, executor: { executorId }, task }: AttemptRecord): void {
    const { world, context, backend, note } = this.#run;
    const host = backend.hosts.get(executorId)!;
    if (isClusterFault(fault)) this.#run.cluster!.inject(fault, host, attemptId);
    else if (fault.kind === 'kill') {
      if (!context.killAttempt(attemptId, { reason: 'the simulator killed it', interrupt: fault.interrupt })) return;
      note(
        `Attempt ${attemptId} is killed${fault.after === 0 ? ', and the kill overtakes the launch' : ''}.`,
        attemptId,
      );
      if (fault.after === 0) world.loop.after(0, undefined, () => host.hurryKill(attemptId));
    } else if (fault.kind === 'crash') {
      if (host.isLocal || host.process.frozen) return;
      note(`Executor ${executorId} crashes${fault.cut ? ', and its last messages are lost' : ''}.`, attemptId);
      host.die('was crashed by the simulator', fault.cut);
    } else if (fault.kind === 'killDriver') {
      this.#run.killDriver();
    } else if (fault.kind === 'freeze') {
      if (host.isLocal || host.process.frozen) return;
      note(`Executor ${executorId} freezes.`, attemptId);
      host.suspend();
    } else if (fault.kind === 'badWorker') {
      const { workerId } = host.worker ?? {};
      const hasOther = backend.alive.some(({ worker }) => worker && worker.workerId !== workerId);
      if (workerId === undefined || !hasOther || this.#badWorker) return;
      this.#badWorker = { workerId, how: fault.how };
      note(`Worker ${workerId} has the defect '${fault.how}' from now on.`, attemptId);
    } else if (fault.kind === 'slow') {
      const { what, ms } = fault;
      const messages = `Messages ${what === 'toDriver' ? 'from' : 'to'} executor ${executorId} stand`;
      note(`${what === 'attempt' ? `Attempt ${attemptId} stands` : messages} still for ${ms} ms.`, attemptId);
      world.loop.pause(what === 'attempt' ? host.process.laneOf(attemptId) : host[what], ms);
    } else if (fault.kind === 'zombie') {
      const lane = host.process.laneOf(attemptId);
      note(`Attempt ${attemptId} stands still until its stage starts again.`, attemptId);
      world.loop.pause(lane, MAX_ZOMBIE_MS);
      this.#zombies.add({ stageId: task.set.event.stageId, lane, ms: fault.ms });
      this.#armed.push({ ...fault, kind: 'failRead', file: 'shuffle' });
    } else if (fault.kind === 'damage') {
      const paths = [...world.disk.files].filter(([path, { bytes }]) => bytes.length > 0 && this.#is(fault.file, path));
      if (paths.length > 0) this.#damage(fault, paths[fault.index % paths.length]![0]);
      else this.#armed.push(fault);
    } else this.#armed.push(fault);
  }

  #defectOf(executorId: string): FaultOf<'badWorker'>['how'] | undefined {
    const worker = this.#run.backend.hosts.get(executorId)?.worker;
    return worker?.workerId === this.#badWorker?.workerId ? this.#badWorker?.how : undefined;
  }

  /** An executor's folder has its id for a name. */
  #defectAt(path: string): FaultOf<'badWorker'>['how'] | undefined {
    return this.#is('any', path) ? this.#defectOf(basename(dirname(path))) : undefined;
  }

  #damage({ how, index }: FaultOf<'damage'>, path: string): void {
    const { files } = this.#run.world.disk;
    const file = files.get(path);
    if (!file) return;
    const position = Math.floor((file.bytes.length * ((index * 7) % 16)) / 16);
    if (how === 'delete') files.delete(path);
    else if (how === 'truncate') file.bytes = file.bytes.subarray(0, position);
    else file.bytes[position]! ^= 0x10;
    const done = { delete: 'deleted', truncate: 'cut short', corrupt: 'corrupted' }[how];
    this.#run.note(`The file ${basename(path)} is ${done}.`);
  }

  #disarm<Kind extends Fault['kind']>(kind: Kind, path?: string): FaultOf<Kind> | undefined {
    const index = this.#armed.findIndex(
      (fault) => fault.kind === kind && (!('file' in fault) || this.#is(fault.file, path!)),
    );
    return index < 0 ? undefined : (this.#armed.splice(index, 1)[0] as FaultOf<Kind>);
  }

  /** Brings each armed fault that matches one operation closer. Gives one whose turn has come. */
  #countDown<Kind extends CountedFault['kind']>(matches: (fault: Fault) => boolean): FaultOf<Kind> | undefined {
    const counted = this.#armed.filter(matches) as CountedFault[];
    if (counted.length === 0) return undefined;
    const due = counted.find(({ skip }) => skip === 0);
    const rest = counted
      .filter((fault) => fault !== due)
      .map((fault) => ({ ...fault, skip: Math.max(0, fault.skip - 1) }));
    this.#armed = [...this.#armed.filter((fault) => !matches(fault)), ...rest];
    return due as FaultOf<Kind> | undefined;
  }

  #is(kind: FileKind, path: string): boolean {
    const { settings } = this.#run;
    if (kind === 'checkpoint') return isWithin(path, settings.checkpointDir!);
    // A file beside the executors' folders is the driver's.
    if (dirname(path) === settings.scratchDir) return false;
    return isScratch(path, settings) && FILE_NAMES[kind].test(basename(path));
  }
}
