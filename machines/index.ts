export { type BlockInfoContext, blockInfoMachine } from './block-info.ts';
export { commitRightMachine } from './commit-right.ts';
export type { CommitRightContext, CommitRightEvent, CommitRightInstruction } from './commit-right.ts';
export { attemptHasTag, type DriverAttemptEvent, driverAttemptMachine } from './driver-attempt.ts';
export { executorMachine } from './executor.ts';
export type {
  ExecutorContext,
  ExecutorEvent,
  ExecutorInput,
  ExecutorInstruction,
  ExecutorOutput,
  ExecutorTag,
} from './executor.ts';
export { durableCommitMachine } from './durable-commit.ts';
export type {
  DurableCommitContext,
  DurableCommitEvent,
  DurableCommitInstruction,
  DurableCommitOutput,
} from './durable-commit.ts';
export { type LoadingGateContext, loadingGateMachine } from './loading-gate.ts';
export type {
  BlockInfoEvent,
  GateReply,
  GateRequest,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  LockReply,
  LockRequest,
  Mailbox,
  Outcome,
  TimerInstruction,
} from './messages.ts';
export { stageAttemptMachine } from './stage-attempt.ts';
export type {
  StageAttemptContext,
  StageAttemptEvent,
  StageAttemptInput,
  StageAttemptInstruction,
  StageAttemptTag,
  StageOutcome,
} from './stage-attempt.ts';
export { sessionMachine } from './session.ts';
export type { SessionContext, SessionEvent, SessionInput, SessionInstruction, SessionOutput } from './session.ts';
export { taskMachine } from './task.ts';
export type {
  AttemptEnding,
  RunningAttempt,
  TaskEvent,
  TaskFailure,
  TaskInput,
  TaskInstruction,
  TaskMachineContext,
  TaskOutput,
  TaskTimers,
  TaskVerdict,
} from './task-types.ts';
export type { AttemptStep } from './task-actions.ts';
export { taskAttemptMachine } from './task-attempt.ts';
export type {
  Answer,
  CallbackKind,
  Claim,
  TaskAttemptContext,
  TaskAttemptEvent,
  TaskAttemptInstruction,
  TaskAttemptOutput,
  WaitKind,
} from './task-attempt.ts';
export { workerHealthMachine } from './worker-health.ts';
export type {
  WorkerFailure,
  WorkerHealthContext,
  WorkerHealthEvent,
  WorkerHealthInput,
  WorkerHealthInstruction,
} from './worker-health.ts';
