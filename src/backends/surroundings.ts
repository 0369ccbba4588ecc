import { existsSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

/** The driver's environment variables and working folder, which a task expects to find as its program left them. */
export interface Surroundings {
  readonly env: NodeJS.ProcessEnv;
  readonly cwd: string;
}

/** Gives a function that says what the surroundings are, unless they are as it last said. */
export function watchSurroundings(): () => Surroundings | undefined {
  const read = (): string => JSON.stringify({ env: process.env, cwd: process.cwd() });
  let last: string | undefined;
  return () => {
    const before = last;
    last = read();
    return last === before ? undefined : (JSON.parse(last) as Surroundings);
  };
}

export function adoptSurroundings({ env, cwd }: Surroundings): void {
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
  // A thread cannot change folder, and is in that of its process already.
  if (isMainThread && existsSync(cwd)) process.chdir(cwd);
}
