import type { StateValue } from 'xstate';

export type MachineId =
  | 'task'
  | 'driverAttempt'
  | 'taskAttempt'
  | 'blockInfo'
  | 'loadingGate'
  | 'stageAttempt'
  | 'commitRight'
  | 'executor'
  | 'workerHealth'
  | 'durableCommit';

export type PlainEvent = { readonly type: string } & Readonly<Record<string, unknown>>;

/** What an actor did, as plain data that can cross processes. It is made only when somebody watches. */
export type Observation =
  | { kind: 'created'; actorId: string; time: number; parentId: string | undefined }
  | { kind: 'received'; actorId: string; time: number; sourceId: string | undefined; event: PlainEvent }
  | {
      kind: 'transition';
      actorId: string;
      time: number;
      eventType: string;
      state: StateValue;
      detail: { event: PlainEvent; context: object; done: boolean };
    };

/**
 * Transitions in brief, a line each, which are all that is reported when nobody watches. Every attempt makes ten, and text
 * costs far less than objects to send and to keep.
 */
export type Steps = string;

export const stepOf = (actorId: string, time: number, eventType: string, state: StateValue): Steps =>
  `${time} ${eventType} ${stateName(state)} ${actorId}`;

/**
 * An actor's id is its machine's id, a colon and its subject: a task's, attempt's or block's id. Locks and gates come
 * and go on many executors, so theirs goes on with `@`, the executor and a serial number.
 */
export function actorIdOf(machineId: MachineId, subject: string): string {
  return `${machineId}:${subject}`;
}

export function parseActorId(actorId: string): { machineId: MachineId; subject: string } {
  const [machineId, subject] = actorId.split(/[:@]/);
  return { machineId: machineId as MachineId, subject: subject! };
}

/** A state's path, such as `live.running.waiting`. */
export function stateName(value: StateValue): string {
  if (typeof value === 'string') return value;
  // No machine has parallel states, so there is one path.
  const name = Object.keys(value)[0]!;
  return `${name}.${stateName(value[name]!)}`;
}
