#!/usr/bin/env node
import { program } from 'commander';
import { checkValue, isIntegerBetween } from '../check/index.ts';
import { messageOf } from '../protocol/errors.ts';

program.name('stagelet').description("Spark's engine for Node");

program
  .command('ui')
  .description("replay an event log or a simulator's trace in the browser")
  .argument('<file>', "what the option 'eventLog' wrote")
  .option('--port <port>', 'the port on 127.0.0.1 (default: any that is free)', Number)
  .action(async (file: string, { port = 0 }: { port?: number }) => {
    checkValue('The option --port', port, isIntegerBetween(0, 65_535));
    const { serveReplay } = await import('../ui/replay.ts');
    console.log(`Replaying ${file} at ${await serveReplay(file, port)}`);
  });

program
  .command('shell')
  .description('start a Node REPL with a context ready as sc')
  .option('--executors <count>', 'how many executors to run', Number)
  .option('--memory <size>', 'memory per executor, such as 512MB')
  .action(async (options: { executors?: number; memory?: string }) => (await import('./shell.ts')).runShell(options));

await program.parseAsync().catch((error: unknown) => program.error(`error: ${messageOf(error)}`));
