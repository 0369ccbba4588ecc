import { once } from 'node:events';
import { start } from 'node:repl';
import * as stagelet from '../index.ts';

/** Runs until the user leaves the REPL, then stops the context. */
export async function runShell(options: stagelet.ContextOptions): Promise<void> {
  const sc = stagelet.createContext({ ...options, appName: 'shell' });
  console.log('sc is ready. Try: await sc.range(0, 100).map((x) => x * x).sum()');
  // In the global realm, so that arrays and objects typed here are the ones that stagelet knows.
  const repl = start({ prompt: 'stagelet> ', useGlobal: true, breakEvalOnSigint: true });
  Object.assign(repl.context, stagelet, { sc });
  repl.on('SIGINT', () => sc.cancelAllJobs());
  await once(repl, 'exit');
  await sc.stop();
}
