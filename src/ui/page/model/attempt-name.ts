import type { LineOf } from '../../log.ts';

interface Started {
  readonly start: LineOf<'attemptStart'>;
}

export const taskIdOf = ({ start }: Started): string => `${start.stageId}.${start.stageAttemptId}.${start.partitionId}`;

/** Such as `2.0.5 #1`: its stage, stage attempt and partition, and its number. */
export const attemptName = (attempt: Started): string => `${taskIdOf(attempt)} #${attempt.start.attemptNumber}`;
