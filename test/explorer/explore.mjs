// Visits every state of the composed machines. bounds.js has the searches, and says what each bound means.
// Usage: npm run explore -- [--large] [--bugs] [--traces] [PART OF A NAME ...]
//        npm run explore -- --bounds '{"kills": 2}' cache
// With --bugs, it fails unless the searches catch each planted bug that lies in these machines.
import { parseArgs } from 'node:util';
import * as shipped from '../../machines/index.ts';
import { describeBounds, LARGE, SMALL } from './bounds.js';
import { MACHINE_BUGS, machinesWith } from './planted.js';
import { describeFailure, search } from './search.js';
import { worldOf } from './world.js';

const flag = { type: 'boolean' };
const { values, positionals } = parseArgs({ allowPositionals: true, options: { large: flag, bugs: flag, traces: flag, bounds: { type: 'string' } } });
const changes = JSON.parse(values.bounds ?? '{}');
const searches = (values.large ? LARGE : SMALL).map(([name, bounds]) => [name, { ...bounds, ...changes }]);
const count = (number) => number.toLocaleString('en');

function chosen(items, nameOf) {
  const wanted = items.filter((item) => positionals.length === 0 || positionals.some((part) => nameOf(item).includes(part)));
  if (wanted.length === 0) throw new Error(`Nothing has ${positionals.join(' or ')} in its name.`);
  return wanted;
}

function explore([name, bounds]) {
  console.log(`${name}: ${describeBounds(bounds)}`);
  const before = process.cpuUsage();
  const { states, transitions, depth, failure } = search(worldOf(shipped, bounds));
  const { user, system } = process.cpuUsage(before);
  console.log(`  ${count(states)} states, ${count(transitions)} transitions, ${depth} moves deep, ${((user + system) / 1e6).toFixed(1)} s of CPU`);
  if (!failure) return;
  console.log(describeFailure(failure));
  process.exitCode = 1;
}

async function hunt(bug) {
  const machines = await machinesWith(bug);
  for (const [name, bounds] of searches) {
    const { states, failure } = search(worldOf(machines, bounds));
    if (!failure) continue;
    console.log(`caught  ${bug}\n        by "${name}", in ${failure.trace.length} moves, after ${count(states)} states`);
    return console.log(values.traces ? describeFailure(failure) : `        ${failure.problem}`);
  }
  console.log(`MISSED  ${bug}`);
  process.exitCode = 1;
}

if (values.bugs) for (const bug of chosen(MACHINE_BUGS, String)) await hunt(bug);
else chosen(searches, ([name]) => name).forEach(explore);
