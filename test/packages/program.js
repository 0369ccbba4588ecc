import { mkdirSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const PACKAGES = fileURLToPath(new URL('node_modules', import.meta.url));
const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/**
 * The files of a case's program, with these remedies followed: 'setup', 'perExecutor' or 'importOnExecutors'. The
 * program runs its function as a job and by itself, and writes both answers to `outcome.json`.
 */
export function filesOf({ imports, settings = '', values = {}, input, use, record }, remedies = []) {
  const names = Object.keys(values);
  const declare = (prefix, wrap = (text) => text) => names.map((name) => `${prefix} ${name} = ${wrap(values[name])};`).join('\n');
  const files = {};
  const options = ['executors: 1'];
  let declarations = declare('const');
  let inTask = use;
  if (remedies.includes('setup')) options.push(`setup: () => { ${settings} }`);
  if (remedies.includes('importOnExecutors')) {
    files['made.js'] = `${imports}\n${declare('export const')}`;
    declarations = `import { ${names} } from './made.js';`;
    options.push(`importOnExecutors: ['made.js']`);
  }
  if (remedies.includes('perExecutor')) {
    declarations += `\nconst lasting = { ${names.map((name) => `${name}: perExecutor(() => ${values[name]})`)} };`;
    inTask = `(record) => { ${names.map((name) => `const ${name} = lasting.${name}.get();`).join(' ')} return (${use})(record); }`;
  }
  files['main.js'] = `${imports}
${settings}
import { writeFileSync } from 'node:fs';
import { createContext, perExecutor } from 'stagelet';
${declarations}
const input = ${JSON.stringify(input)};
const [inTask, onDriver, make, read] = [${inTask}, ${use}, ${record?.make}, ${record?.read}];
const sc = createContext({ ${options} });
const outcome = { captureMs: [], got: {}, expected: {} };
function timed(capture) {
  const start = performance.now();
  try {
    return capture();
  } finally {
    outcome.captureMs.push(performance.now() - start);
  }
}
const job = () => timed(() => sc.parallelize(input, 1).mapAsync(inTask, { concurrency: 1 })).collect();
try {
  outcome.got.fresh = await job();
  outcome.expected.fresh = [];
  for (const record of input) outcome.expected.fresh.push(await onDriver(record));
  // Many packages build or cache something at the first use, and that must travel too.
  outcome.got.used = await job();
  outcome.expected.used = outcome.expected.fresh;
  if (make) {
    const shuffled = timed(() => sc.parallelize(input, 1).map(make)).zipWithIndex().map(([value, index]) => [index, value]).sortByKey().values();
    outcome.got.shuffled = await shuffled.map(read).collect();
    outcome.got.collected = (await shuffled.collect()).map(read);
    outcome.got.sent = await timed(() => sc.parallelize(input.map(make), 1)).map(read).collect();
    for (const way of ['shuffled', 'collected', 'sent']) outcome.expected[way] = input.map(make).map(read);
  }
} catch (error) {
  outcome.error = { name: error.name, message: error.message };
}
await sc.stop();
writeFileSync('outcome.json', JSON.stringify(outcome));
process.exit();
`;
  return files;
}

/** Writes a project that finds the packages of this folder, and stagelet. Remove `root` when done with `cwd`. */
export function writeProject(files, stagelet = ROOT) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'packages-')));
  const cwd = join(root, 'app');
  mkdirSync(join(cwd, 'node_modules'), { recursive: true });
  symlinkSync(PACKAGES, join(root, 'node_modules'));
  symlinkSync(stagelet, join(cwd, 'node_modules', 'stagelet'));
  for (const [name, text] of Object.entries({ 'package.json': '{ "type": "module" }', ...files })) writeFileSync(join(cwd, name), text);
  return { root, cwd };
}
