import { expect, test } from 'vitest';
import { BACKENDS, start } from '../support/index.js';

test.for(BACKENDS)('a captured symbol is the same in every function, on %s', async (backend) => {
  const { sc } = start({ backend, executors: 1 });
  const [skip, key] = [Symbol('mark'), Symbol('mark')];
  const kept = sc
    .parallelize([1, 2, 3], 1)
    .map((x) => (x === 2 ? skip : { [key]: x }))
    .filter((record) => record !== skip)
    .map((record) => [record[key], record[skip]]);
  expect(await kept.collect()).toEqual([[1, undefined], [3, undefined]]);
});
