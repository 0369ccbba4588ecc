import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { application, installed, node, tools } from './support.js';

const PACKAGES = ['jest', '@jest/globals', 'ts-jest', 'typescript', '@babel/preset-env', '@babel/preset-typescript', 'decimal.js', 'lodash'];
const babel = (...presets) => JSON.stringify({ presets: [...presets, '@babel/preset-typescript'] });

// Each is the set-up that Jest's own guide gives, with nothing added for stagelet.
const MODES = {
  'ts-jest': {
    'package.json': JSON.stringify({ jest: { preset: 'ts-jest' } }),
    'tsconfig.json': JSON.stringify({ compilerOptions: { target: 'es2022', module: 'commonjs', esModuleInterop: true, isolatedModules: true } }),
  },
  'babel-jest': {
    'package.json': '{}',
    'babel.config.json': babel(['@babel/preset-env', { targets: { node: 'current' } }]),
  },
  'ESM mode': {
    'package.json': JSON.stringify({ type: 'module', jest: { extensionsToTreatAsEsm: ['.ts'] } }),
    'babel.config.json': babel(),
  },
};

tools.describe('Jest', () => {
  test.for(Object.keys(MODES))('runs jobs with %s', { timeout: 180_000 }, async (mode) => {
    const cwd = application(MODES[mode], PACKAGES);
    cpSync(join(import.meta.dirname, 'fixtures'), cwd, { recursive: true });
    const isEsm = mode === 'ESM mode';
    const args = [installed('jest/bin/jest.js'), '--runInBand', '--json', '--no-watchman', '--testTimeout=60000', `--cacheDirectory=${join(cwd, '.cache')}`];
    args.push('--testPathIgnorePatterns', 'node_modules', isEsm ? '/mocks.spec' : '/esm-mocks.spec');
    const report = JSON.parse(await node(cwd, args, isEsm ? { NODE_OPTIONS: '--experimental-vm-modules' } : {}));
    expect(report).toMatchObject({ numPassedTestSuites: 2, numPassedTests: isEsm ? 41 : 68 });
  });
});
