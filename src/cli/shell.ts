import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { type REPLServer, start } from 'node:repl';
import { PassThrough } from 'node:stream';
import * as stagelet from '../index.ts';

/** Left to itself, the REPL runs piped lines without waiting for an `await`, and leaves before the last has ended. */
async function feedLines(repl: REPLServer, input: PassThrough): Promise<void> {
  const displayPrompt = repl.displayPrompt.bind(repl);
  let next = (): void => {};
  repl.displayPrompt = (preserveCursor) => {
    displayPrompt(preserveCursor);
    next();
  };
  repl.once('exit', () => process.stdin.destroy());
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    await new Promise<void>((resolve) => {
      next = resolve;
      input.write(`${line}\n`);
    });
  }
  input.end();
}

/** Runs until the user leaves the REPL, then stops the context. */
export async function runShell(options: stagelet.ContextOptions): Promise<void> {
  const sc = stagelet.createContext({ ...options, appName: 'shell' });
  console.log('sc is ready. Try: await sc.range(0, 100).map((x) => x * x).sum()');
  const piped = process.stdin.isTTY ? undefined : { input: new PassThrough(), output: process.stdout, terminal: false };
  // In the global realm, so that arrays and objects typed here are the ones that stagelet knows.
  const repl = start({ prompt: 'stagelet> ', useGlobal: true, breakEvalOnSigint: true, ...piped });
  Object.assign(repl.context, stagelet, { sc });
  repl.on('SIGINT', () => sc.cancelAllJobs());
  if (piped) void feedLines(repl, piped.input);
  await once(repl, 'exit');
  await sc.stop();
}
