import type { StageAttemptTag, StageOutcome } from '../../../machines/index.ts';
import type { Upload } from '../../ports/index.ts';
import type { BadRecordCounts } from '../../protocol/metrics.ts';
import type { Action, TaskBinary } from '../../protocol/plan.ts';
import type { ShuffleOutput } from '../data/map-output-tracker.ts';
import type { JobStartEvent } from '../events.ts';
import type { RddState } from '../rdd-state.ts';
import type { SlotQuota } from '../slots/slot-quota.ts';
import type { CommitRights } from '../tasks/commit-rights.ts';
import type { Agenda } from './agenda.ts';

export interface JobRequest {
  readonly node: RddState;
  readonly action: Action;
  /** The partitions to compute, without duplicates. Results come in this order. */
  readonly partitions: readonly number[];
  readonly local: boolean;
  /** Its tasks change the world, so a finished one cannot be taken back. */
  readonly hasEffects: boolean;
  /** For a save to S3: gives an attempt an upload of its own. */
  readonly beginUpload?: (partition: number, folder: string) => Promise<Upload>;
  readonly name: string;
  readonly group: string | undefined;
  readonly properties: Readonly<Record<string, string>>;
  /** Shared by all the jobs of an action that has `maxSlots`. */
  readonly quota: SlotQuota | undefined;
}

export interface Job extends JobRequest {
  readonly event: JobStartEvent;
  readonly startedAt: number;
  readonly resultStage: Stage;
  /** By partition: its encoded batches. */
  readonly results: Map<number, readonly Uint8Array[]>;
  resultBytes: number;
  /** How many records each task passed over or replaced, by stage and partition. */
  readonly badRecords: Map<string, Partial<BadRecordCounts>>;
  /** The stages that it is running or waiting for. */
  stages: Set<Stage>;
  /** Absent when it has to be worked out afresh. */
  agenda: Agenda<Stage> | undefined;
  /** How often it has submitted each stage. */
  readonly submissions: Map<Stage, number>;
  runningAttempts: number;
  /** When it last got a slot, as a count of launches. */
  servedAt: number;
  settle(error?: Error): void;
}

/** What a stage needs of each of its attempts. */
export interface StageAttempt {
  readonly undecided: ReadonlySet<number>;
  decide(partition: number): void;
  is(tag: StageAttemptTag): boolean;
  cancel(reason: string, outcome: StageOutcome): void;
  end(outcome: StageOutcome): void;
}

/** The tasks that compute one RDD up to a shuffle or an action. A map stage is shared by all the jobs that need it. */
export class Stage {
  readonly stageId: number;
  readonly node: RddState;
  readonly name: string;
  readonly body: TaskBinary['body'];
  /** Where a map stage's results go. A result stage has none. */
  readonly output: ShuffleOutput | undefined;
  readonly jobs = new Set<Job>();
  /** Every stage attempt that still has a task. */
  readonly sets = new Set<StageAttempt>();
  attemptCount = 0;
  /** Stage attempts that have failed in a row. */
  failures = 0;
  /** Made when an attempt first asks to commit. */
  commitRights: CommitRights | undefined;
  /** The partitions for which the body's accumulator updates have been merged. */
  readonly counted = new Set<number>();
  /** Merges that wait for the job to end, because a rollback could still replace the records that they came from. */
  deferredMerges: (() => void)[] = [];

  constructor(stageId: number, node: RddState, name: string, body: TaskBinary['body'], output?: ShuffleOutput) {
    this.stageId = stageId;
    this.node = node;
    this.name = name;
    this.body = body;
    this.output = output;
  }

  /** The one stage attempt that may launch tasks. */
  get active(): StageAttempt | undefined {
    for (const set of this.sets) if (set.is('active')) return set;
    return undefined;
  }

  get isIndeterminate(): boolean {
    return this.node.determinism === 'indeterminate';
  }

  /** Kills the running attempts of all its stage attempts, and ends the active one. */
  cancel(reason: string, outcome: StageOutcome): void {
    for (const set of [...this.sets]) set.cancel(reason, outcome);
  }

  toString(): string {
    return `stage ${this.stageId} (${this.name})`;
  }
}
