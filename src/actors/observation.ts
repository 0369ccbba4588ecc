import type { AnyStateNode, AnyTransitionDefinition, StateValue } from 'xstate';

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
      /** `taken` has the id of each transition that the event led to, in order. */
      detail: { event: PlainEvent; context: object; done: boolean; taken: readonly string[] };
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

/** A state's own transitions: first those for events, then the eventless ones. */
export function transitionsOf(state: AnyStateNode): AnyTransitionDefinition[] {
  return [...[...state.transitions.values()].flat(), ...(state.always ?? [])];
}

const transitionIds = new WeakMap<AnyTransitionDefinition, string>();

/** The path of a transition's state, and its place among that state's transitions, as in `live.running#2`. */
export function transitionIdOf(transition: AnyTransitionDefinition): string {
  if (!transitionIds.has(transition)) {
    const { source } = transition;
    transitionIds.set(transition, `${source.path.join('.')}#${transitionsOf(source).indexOf(transition)}`);
  }
  return transitionIds.get(transition)!;
}

/** A state's path, such as `live.running.waiting`. */
export function stateName(value: StateValue): string {
  if (typeof value === 'string') return value;
  // No machine has parallel states, so there is one path.
  const name = Object.keys(value)[0]!;
  return `${name}.${stateName(value[name]!)}`;
}
