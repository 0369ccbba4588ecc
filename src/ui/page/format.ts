import type { Attempt, Model } from './model/model.ts';

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = (value: number): string => (value >= 100 ? whole.format(value) : String(Number(value.toPrecision(3))));

export const count = (value: number): string => whole.format(value);

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 1000) return `${ms < 10 ? Number(ms.toFixed(2)) : brief(ms)} ms`;
  if (ms < 100_000) return `${brief(ms / 1000)} s`;
  return ms < 6_000_000 ? `${brief(ms / 60_000)} min` : `${brief(ms / 3_600_000)} h`;
}

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${brief(value / 1024 ** power)} ${['B', 'KB', 'MB', 'GB', 'TB'][power]}`;
}

export const taskIdOf = ({ start }: Attempt): string => `${start.stageId}.${start.stageAttemptId}.${start.partitionId}`;

export const attemptName = (attempt: Attempt): string => `${taskIdOf(attempt)} #${attempt.start.attemptNumber}`;

export const KINDS: Readonly<Record<string, string>> = {
  task: 'Task',
  taskAttempt: 'Attempt',
  blockInfo: 'Lock',
  loadingGate: 'Gate',
  stageAttempt: 'Stage attempt',
  commitRight: 'Commit right',
  executor: 'Executor',
  workerHealth: 'Worker',
  durableCommit: 'Commit',
  blockManager: 'Storage',
};

/** Such as `['Attempt', '2.0.5 #1']`. One that was sent ahead has no number unless it begins. */
export function actorName(model: Model, actorId: string): [kind: string, name: string] {
  const [machineId = '', subject = ''] = actorId.split(/[:@]/);
  const attempt = machineId === 'taskAttempt' ? model.attempts.get(subject) : undefined;
  const { latest, parentId } = model.actors.all.get(actorId) ?? {};
  const isAhead = parentId !== undefined && (latest?.state === 'held' || latest?.state === 'returned');
  const name = attempt ? attemptName(attempt) : isAhead ? `${parentId.split(':')[1]} ahead` : subject;
  return [KINDS[machineId] ?? machineId, name];
}

export const shorten = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

export const linkTo = (...parts: (string | number)[]): string => `#/${parts.map(encodeURIComponent).join('/')}`;
