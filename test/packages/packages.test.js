import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { launch } from '../support/index.js';
import { needs, needsInstall } from '../support/needs.js';
import { CASES } from './cases.js';
import { filesOf, writeProject } from './program.js';
import { startServers } from './servers.js';

const postgres = needs({ name: 'PostgreSQL', variable: 'POSTGRES', commands: ['postgres'] });
const redis = needs({ name: 'Redis', variable: 'REDIS_SERVER', commands: ['redis-server'] });

let servers;

async function run(example, remedies) {
  const { root, cwd } = writeProject(filesOf(example, remedies));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const env = { ...process.env, ...servers.env, DEBUG: 'job:*' };
  const { code, stdout, stderr } = await launch(process.execPath, ['main.js'], { cwd, env }).ended;
  expect({ code, stderr }).toMatchObject({ code: 0 });
  const warnings = stderr.split(/^(?=\(node:)/m).filter((text) => text.includes('StageletWarning'));
  return { ...JSON.parse(readFileSync(join(cwd, 'outcome.json'), 'utf8')), warnings, stdout };
}

async function expectDriversAnswer(example, remedies) {
  const { error, warnings, got, expected, stdout } = await run(example, remedies);
  expect({ error, warnings }).toEqual({ error: undefined, warnings: [] });
  expect(Object.keys(got)).toHaveLength(example.record ? 5 : 2);
  expect(got).toEqual(expected);
  return stdout;
}

const casesThatExpect = (outcome) => Object.keys(CASES).filter((name) => CASES[name].expects === outcome);

function suite() {
  beforeAll(async () => (servers = await startServers({ postgres: postgres.path, redis: redis.path })).close);

  test.for(casesThatExpect(undefined))("%s gives the driver's answer", (name) => expectDriversAnswer(CASES[name]));

  test.for(casesThatExpect('warning'))("%s warns of its setting, and gives the driver's answer with setup", async (name) => {
    const { settings } = CASES[name];
    const { warnings } = await run(CASES[name]);
    expect(warnings).toEqual([expect.stringContaining(`main.js:2 gives the package '${name}' a setting`)]);
    expect(warnings[0]).toContain(settings.slice(0, -1));
    expect(warnings[0]).toContain("the option 'setup'");
    await expectDriversAnswer(CASES[name], ['setup']);
  });

  test.for(casesThatExpect('refusal'))("%s is refused, and each remedy gives the driver's answer", async (name) => {
    const { error } = await run(CASES[name]);
    expect(error.name).toBe('ClosureError');
    expect(error.message).toContain(`Each executor needs to make \`${Object.keys(CASES[name].values)[0]}\` for itself`);
    for (const remedy of ['perExecutor', 'importOnExecutors']) {
      expect(error.message).toContain(remedy);
      const stdout = await expectDriversAnswer(CASES[name], [remedy]);
      // Two jobs and the driver each log both records.
      if (CASES[name].logs) expect(stdout.match(/seen/g)).toHaveLength(6);
    }
  });
}

needsInstall(import.meta.dirname).describe('widely used packages', () => {
  postgres.describe('with PostgreSQL', () => redis.describe('and Redis', suite));
});
