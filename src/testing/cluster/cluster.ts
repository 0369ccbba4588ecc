import type { Clock } from '../../ports/index.ts';
import type { Allowance } from '../../cluster/contract.ts';
import type { ExecutorProcess } from '../backend.ts';
import { DeliveryChecks } from '../checks/delivery.ts';
import { SessionChecks } from '../checks/sessions.ts';
import type { Report } from '../failure.ts';
import type { ClusterFault, Schedule } from '../schedule.ts';
import { MemoryBroker } from './broker.ts';
import { type ClusterParts, SimulatedDriver } from './driver.ts';
import { SimulatedWorker } from './worker.ts';

// A schedule with `cluster` runs the shipped backend, relay, sessions and workers over a server in memory. broker.ts is
// that server, and driver.ts and worker.ts give the shipped code its ports.

const DEFAULT_WORKERS = 2;

export interface ClusterRun extends Pick<ClusterParts, 'world' | 'settings' | 'executors'> {
  readonly driverClock: Clock;
  readonly report: Report;
  note(text: string, attemptId?: string): void;
}

/** A server, a driver and its workers, with the faults that befall them. */
export class SimulatedCluster {
  readonly broker: MemoryBroker;
  readonly driver: SimulatedDriver;
  readonly sessions: SessionChecks;
  readonly #run: ClusterRun;
  readonly #parts: ClusterParts;
  readonly #allowance: Allowance;
  readonly #workers: SimulatedWorker[] = [];
  /** Workers that have yet to start, and links that have yet to be mended. */
  #recoveries = 0;

  constructor({ executors, workers = DEFAULT_WORKERS, bulk }: Schedule, run: ClusterRun) {
    const { world, settings, report } = run;
    this.#run = run;
    this.broker = new MemoryBroker(world.loop, bulk ? 0 : undefined);
    this.sessions = new SessionChecks(report, run.note);
    this.#parts = { ...run, broker: this.broker, delivery: new DeliveryChecks(run.executors.hosts, report) };
    this.#allowance = { executors: Math.ceil(executors / workers), memoryBytes: settings.memoryBytes };
    for (let count = 0; count < workers; count++) this.#addWorker();
    this.driver = new SimulatedDriver(this.#parts, run.driverClock);
  }

  /** Whether every fault is over, the driver and the workers agree on who is there, and no message is on its way. */
  get isSettled(): boolean {
    if (this.#recoveries > 0 || !this.#parts.delivery.isSettled) return false;
    const alive = this.#workers.filter(({ process }) => !process.frozen);
    if (alive.some(({ isDraining }) => isDraining)) return false;
    if (this.driver.hasLeft) return this.sessions.liveCount === 0;
    return (
      this.driver.places === alive.length * this.#allowance.executors && this.sessions.liveCount === 2 * alive.length
    );
  }

  /** Says what keeps the cluster from settling, for the report of a deadlock. */
  describe(): string[] {
    return [...this.sessions.describe(), ...this.#parts.delivery.describe()];
  }

  /** `host` is the executor of the attempt that the fault follows. */
  inject(fault: ClusterFault, host: ExecutorProcess, attemptId: string): void {
    const note = (text: string): void => this.#run.note(text, attemptId);
    const worker = this.#workers.find(({ name, process }) => name === host.worker?.name && !process.frozen);
    if (fault.kind === 'workerJoins') return this.#addWorker(note);
    const { ms } = fault;
    if (fault.kind === 'serverRestart') {
      note(`The server is down for ${ms} ms${fault.losesStore ? ', and loses its store' : ''}.`);
      this.broker.restart(ms, fault.losesStore);
      this.#recoverAfter(ms);
    } else if (fault.kind === 'cutOff') {
      const victim = fault.who === 'driver' ? this.driver : worker;
      if (!victim) return;
      note(`${victim === worker ? `Worker ${worker.name}` : 'The driver'} is cut off for ${ms} ms.`);
      victim.transport!.cut(ms);
      this.#recoverAfter(ms);
    } else {
      if (!worker || (worker.isDraining && fault.kind === 'workerDrains')) return;
      note(`Worker ${worker.name} ${fault.kind === 'workerDies' ? 'dies' : 'drains'}.`);
      if (!worker.isDraining) this.#recoverAfter(ms, () => this.#addWorker(note));
      if (fault.kind === 'workerDies') worker.die();
      else void worker.drain();
    }
    this.sessions.allowFor(fault);
  }

  #recoverAfter(ms: number, recover?: () => void): void {
    this.#recoveries++;
    this.#run.world.loop.after(ms, undefined, () => {
      this.#recoveries--;
      recover?.();
    });
  }

  #addWorker(note?: (text: string) => void): void {
    const name = `w${this.#workers.length}`;
    note?.(`Worker ${name} starts.`);
    this.#workers.push(new SimulatedWorker(name, this.#allowance, this.#parts));
  }
}
