// Holds docs/spec.md and the tests together. test/support/check-titles.js does the same for titles as they are computed.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tokenizer, tokTypes } from 'acorn';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { ROOT } from '../support/index.js';
import { citedIn, RULES, unknownIn } from '../support/rules.js';

/** Every string in the tests' code, since a title may come from a table or a scenario. Comments do not count. */
const strings = globSync(['test/**/*.js', '!**/node_modules', '!**/fixtures', '!test/project/spec.test.js'], { cwd: ROOT }).flatMap((file) =>
  [...tokenizer(readFileSync(join(ROOT, file), 'utf8'), { ecmaVersion: 'latest', sourceType: 'module' })]
    .filter(({ type }) => type === tokTypes.string || type === tokTypes.template)
    .map(({ value }) => ({ file, text: value })),
);

test('every rule has a test whose title cites it', () => {
  const cited = new Set(strings.flatMap(({ text }) => citedIn(text)));
  expect(RULES).not.toEqual([]);
  expect(RULES.filter((id) => !cited.has(id))).toEqual([]);
});

test('no test cites an id that the specification lacks, even in a suite that is skipped', () => {
  expect(strings.filter(({ text }) => unknownIn(text).length > 0)).toEqual([]);
});

test('no id stands for two rules, and rules refer only to rules that exist', () => {
  expect(RULES.filter((id, index) => RULES.indexOf(id) !== index)).toEqual([]);
  const mentioned = readFileSync(join(ROOT, 'docs/spec.md'), 'utf8').match(/\b[A-Z]\d+\b/g);
  expect(mentioned.filter((id) => !RULES.includes(id))).toEqual([]);
});

test.for([
  ['A1: it sets up', ['A1']],
  ['SPARK-8029 A31 S5: two attempts', ['A31', 'S5']],
  ['G3, G7-G10: any sequence', ['G3', 'G7', 'G10']],
  ['T5, T7', ['T5', 'T7']],
  ['A key on S3', []],
  ["S3's refusal", []],
])('the title "%s" cites %j', ([title, ids]) => {
  expect(citedIn(title)).toEqual(ids);
});
