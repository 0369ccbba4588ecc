// After a deliberate change, `npx vitest run test/simulator/scenarios -u` writes the golden files again. Read the diff.
import { expect, test } from 'vitest';
import { CORNERS } from './corners.js';
import { KILLS } from './kills.js';
import { LIFE_CYCLES } from './life-cycles.js';
import { RACES } from './races.js';
import { play } from './stories.js';

for (const [name, scenario] of Object.entries({ ...RACES, ...CORNERS, ...KILLS, ...LIFE_CYCLES })) {
  test(`${scenario.rules}: ${name}`, async () => {
    const { result, text } = await play(scenario);
    expect(result).toEqual(scenario.expected);
    await expect(text).toMatchFileSnapshot(`golden/${name}.txt`);
  });
}
