#!/usr/bin/env node
import { program } from 'commander';
import { messageOf } from '../protocol/errors.ts';

program.name('stagelet').description("Spark's engine for Node");

program
  .command('shell')
  .description('start a Node REPL with a context ready as sc')
  .option('--executors <count>', 'how many executors to run', Number)
  .option('--memory <size>', 'memory per executor, such as 512MB')
  .action(async (options: { executors?: number; memory?: string }) => (await import('./shell.ts')).runShell(options));

await program.parseAsync().catch((error: unknown) => program.error(`error: ${messageOf(error)}`));
