// Vitest runs this before every test file, so it sees each title as it was computed.
import { beforeEach } from 'vitest';
import { unknownIn } from './rules.js';

beforeEach(({ task }) => {
  const unknown = unknownIn(task.name);
  if (unknown.length > 0) throw new Error(`The title of this test cites ${unknown.join(', ')}, which docs/spec.md lacks.`);
});
