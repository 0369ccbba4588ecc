import { attemptName } from './model/attempt-name.ts';
import type { Model } from './model/model.ts';

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = (value: number): string => (value >= 100 ? whole.format(value) : String(Number(value.toPrecision(3))));

export const count = (value: number): string => whole.format(value);

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 1000) return `${ms < 10 ? Number(ms.toFixed(2)) : brief(ms)} ms`;
  if (ms < 100_000) return `${brief(ms / 1000)} s`;
  return ms < 6_000_000 ? `${brief(ms / 60_000)} min` : `${brief(ms / 3_600_000)} h`;
}

export const timeOfDay = (time: number): string => new Date(time).toLocaleTimeString('en', { hourCycle: 'h23' });

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${brief(value / 1024 ** power)} ${['B', 'KB', 'MB', 'GB', 'TB'][power]}`;
}

export const KINDS: Readonly<Record<string, string>> = {
  task: 'Task',
  taskAttempt: 'Attempt',
  driverAttempt: 'Attempt on the driver',
  blockInfo: 'Lock',
  loadingGate: 'Gate',
  stageAttempt: 'Stage attempt',
  commitRight: 'Commit right',
  executor: 'Executor',
  workerHealth: 'Worker',
  durableCommit: 'Commit',
  blockManager: 'Storage',
};

/** The one name of an attempt, such as `2.0.5 #1`, given its id. Any other id, as of an eviction, is given back. */
export function nameOfAttempt(model: Model, attemptId: string): string {
  const attempt = model.attempts.get(attemptId);
  if (attempt) return attemptName(attempt);
  const { latest, parentId } = model.actors.all.get(`taskAttempt:${attemptId}`) ?? {};
  if (parentId === undefined) return attemptId;
  // An attempt that was sent ahead gets its number only if it begins. One that began lacks it if history was dropped.
  const isAhead = ['created', 'held', 'returned'].includes(latest?.state ?? 'created');
  return `${parentId.split(':')[1]} ${isAhead ? 'ahead' : '#?'}`;
}

/** Puts names in place of attempts' ids in a text that the engine wrote, such as an event in JSON or a note. */
export const withAttemptNames = (model: Model, text: string): string =>
  text.replace(/\w+/g, (word) => nameOfAttempt(model, word));

/** Such as `['Attempt', '2.0.5 #1']`. */
export function actorName(model: Model, actorId: string): [kind: string, name: string] {
  const [machineId = '', subject = ''] = actorId.split(/[:@]/);
  return [KINDS[machineId] ?? machineId, machineId === 'taskAttempt' ? nameOfAttempt(model, subject) : subject];
}

export const shorten = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

export const linkTo = (...parts: (string | number)[]): string => `#/${parts.map(encodeURIComponent).join('/')}`;
