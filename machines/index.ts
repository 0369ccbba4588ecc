export { blockInfoMachine } from './block-info.ts';
export type { BlockInfoContext } from './block-info.ts';
export { loadingGateMachine } from './loading-gate.ts';
export type { LoadingGateContext } from './loading-gate.ts';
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
} from './messages.ts';
export { taskMachine } from './task.ts';
export type {
  AttemptEnding,
  RunningAttempt,
  TaskEvent,
  TaskFailure,
  TaskInput,
  TaskInstruction,
  TaskMachineContext,
} from './task.ts';
export { taskAttemptMachine } from './task-attempt.ts';
export type {
  Answer,
  CallbackKind,
  Claim,
  TaskAttemptContext,
  TaskAttemptEvent,
  TaskAttemptInstruction,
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
