import type { AnyStateMachine } from 'xstate';
import {
  blockInfoMachine,
  durableCommitMachine,
  commitRightMachine,
  driverAttemptMachine,
  executorMachine,
  loadingGateMachine,
  stageAttemptMachine,
  taskAttemptMachine,
  taskMachine,
  workerHealthMachine,
} from '../../machines/index.ts';
import type { MachineId } from './observation.ts';

export const MACHINES: Readonly<Record<MachineId, AnyStateMachine>> = {
  task: taskMachine,
  driverAttempt: driverAttemptMachine,
  taskAttempt: taskAttemptMachine,
  blockInfo: blockInfoMachine,
  loadingGate: loadingGateMachine,
  stageAttempt: stageAttemptMachine,
  commitRight: commitRightMachine,
  executor: executorMachine,
  workerHealth: workerHealthMachine,
  durableCommit: durableCommitMachine,
};
