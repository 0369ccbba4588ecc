import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { ROOT } from '../support/index.js';

const PAGES = globSync(['*.md', 'docs/*.md'], { cwd: ROOT });

const proseOf = (page) => readFileSync(join(ROOT, page), 'utf8').replace(/```[^]*?```/g, '');

/** The names by which GitHub links to a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));

test.for(PAGES)('the links of %s lead to files and headings that exist', (page) => {
  const links = [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
  const isBroken = (link) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  };
  expect(links.filter(isBroken)).toEqual([]);
});

test('the files that CONTRIBUTING.md sends the reader to exist', () => {
  const paths = proseOf('CONTRIBUTING.md').match(/(?<=[`\s])(src|machines|test|docs|bench)\/[a-z\d/.-]+(?=[`\s])/g);
  expect(paths.filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});
