import { reachableFrom } from '../../plan/index.ts';
import type { Ports } from '../../ports/index.ts';
import type { Caches } from '../data/caches.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import type { Shipper } from '../data/shipper.ts';
import type { Emit } from '../events.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { RddState, Shuffle } from '../rdd-state.ts';
import type { Slots } from '../slots/slots.ts';
import { type StageLineage, stageLineageOf } from '../stage-lineage.ts';
import { StagePlan, type Preparation } from '../stage-plan.ts';
import { TaskSet, type TaskSetHost } from '../tasks/task-set.ts';
import { Stage, type Job, type JobRequest } from './stage.ts';

export interface StagesHost extends Omit<TaskSetHost, 'onEnded' | 'onDrained'> {
  readonly ports: Ports;
  readonly tracker: MapOutputTracker;
  readonly caches: Caches;
  readonly shipper: Shipper;
  readonly slots: Slots;
  readonly emit: Emit;
  readonly preparation: Preparation | undefined;
}

/** Cuts lineage into stages, and starts and ends their stage attempts. */
export class Stages {
  readonly #host: StagesHost;
  readonly #setHost: TaskSetHost;
  readonly #mapStages = new WeakMap<Shuffle, Stage>();
  /** The RDDs for all of whose lineage the map stages have been made. */
  readonly #staged = new WeakSet<RddState>();
  #nextStageId = 0;

  constructor(host: StagesHost) {
    this.#host = host;
    this.#setHost = {
      ...host,
      onEnded(set, outcome) {
        host.slots.sets.delete(set);
        host.emit('stageEnd', { ...set.event, outcome, durationMs: host.clock.now() - set.startedAt });
      },
      onDrained(set) {
        set.stage.sets.delete(set);
        for (const { binary } of [set.plan, ...set.plan.behind.values()]) host.shipper.recall(binary.id);
      },
    };
  }

  /** Earlier stages get their ids first, so that ids follow the order in which stages run. */
  resultStageOf({ node, name, action }: JobRequest): Stage {
    for (const each of reachableFrom(node, ({ inputs }) => inputs.filter((input) => !this.#staged.has(input)))) {
      for (const shuffle of each.shuffles) this.#mapStageOf(shuffle);
      this.#staged.add(each);
    }
    return new Stage(this.#nextStageId++, node, name, action);
  }

  lineageOf({ node }: Stage): StageLineage {
    return stageLineageOf(node, this.#host.settings.maxHiddenRdds);
  }

  /** The stages whose output these RDDs read, whether or not they have to run. */
  parentsOf(nodes: readonly RddState[]): Stage[] {
    return nodes.flatMap(({ shuffles }) => shuffles).map((shuffle) => this.#mapStageOf(shuffle));
  }

  hasStarted(shuffle: Shuffle): boolean {
    return (this.#mapStages.get(shuffle)?.attemptCount ?? 0) > 0;
  }

  /** The stages whose output is incomplete, of those that this one reads. A fully cached RDD hides all behind it. */
  missingParentsOf(stage: Stage): Stage[] {
    const nodes = reachableFrom(stage.node, (node) => (node.isFullyCached ? [] : node.parents));
    const parents = this.parentsOf(nodes.filter((node) => !node.isFullyCached));
    return parents.filter(({ output }) => output!.missingCount > 0);
  }

  /** Starts a stage attempt for the missing partitions. It throws if the stage cannot run. */
  start(stage: Stage, job: Job): void {
    const { ports, tracker, caches, shipper, slots, emit } = this.#host;
    const { output, node } = stage;
    const lineage = this.lineageOf(stage);
    const plan = new StagePlan(ports.chance.id(), lineage, stage.body, caches, this.#host.preparation);
    for (const warning of plan.warnings) ports.warn(warning);
    if (plan.isBarrier && output) tracker.clear(output);
    const partitions = output
      ? [...output.statuses.keys()].filter((partition) => !output.statuses[partition])
      : job.partitions.filter((partition) => !job.results.has(partition));
    if (plan.isBarrier && (partitions.length < node.layout.partitionCount || !plan.runsBarriersInStep)) {
      throw new Error(
        'a barrier stage must run all its partitions at once, one in each task. Shuffle or collect() its result before ' +
          'using take(), first(), for await, union(), coalesce() or cartesian().',
      );
    }
    const event = {
      jobId: job.event.jobId,
      stageId: stage.stageId,
      stageAttemptId: stage.attemptCount++,
      kind: output ? ('shuffleMap' as const) : ('result' as const),
      name: stage.name,
      taskCount: partitions.length,
      parentStageIds: this.parentsOf(lineage.nodes).map(({ stageId }) => stageId),
    };
    for (const blob of plan.blobs) shipper.recallWhenUnreachable(blob);
    const set = new TaskSet(this.#setHost, stage, job, plan, partitions, event);
    stage.sets.add(set);
    slots.sets.add(set);
    emit('stageStart', event);
  }

  #mapStageOf(shuffle: Shuffle): Stage {
    const { parent, name, write } = shuffle;
    const create = (): Stage =>
      new Stage(this.#nextStageId++, parent, name, write, this.#host.tracker.outputOf(shuffle));
    return getOrInsert(this.#mapStages, shuffle, create);
  }
}
