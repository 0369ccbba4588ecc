// What the scripts of this folder share. Each is run as: node SCRIPT PEER DIR RUNS JOB...
import { createReadStream, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const [peer, dir, runs, ...names] = process.argv.slice(2);

/** How the one-thread peer reads a file. */
export async function eachLine(path, visit) {
  let rest = '';
  for await (const chunk of createReadStream(path, 'utf8')) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop();
    for (const line of lines) visit(line);
  }
}

/**
 * Prints a JSON line for each run of the jobs that were asked for. A job is a function that gives its answer. Or it has
 * `run(output)`, which alone is timed, with `answer(output)` to read back what it wrote, or `figures()` to add to the line.
 */
export async function runJobs(jobs) {
  for (const name of names) {
    const job = typeof jobs[name] === 'function' ? { run: jobs[name] } : jobs[name];
    for (let run = 0; run < Number(runs); run++) {
      const folder = mkdtempSync(join(tmpdir(), 'stagelet-bench-'));
      const output = join(folder, 'output');
      try {
        const start = performance.now();
        const result = await job.run(output);
        const seconds = (performance.now() - start) / 1000;
        const answer = String((await job.answer?.(output)) ?? result);
        console.log(JSON.stringify({ peer, job: name, run, seconds, answer, ...job.figures?.() }));
      } finally {
        rmSync(folder, { recursive: true, force: true });
      }
    }
  }
}
