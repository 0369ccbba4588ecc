#!/usr/bin/env node
// The `stagelet` command. Each subcommand is declared here, and its code is loaded only when it runs.
import { program } from 'commander';
import { checkValue, isIntegerBetween } from '../check/index.ts';
import { messageOf } from '../protocol/errors.ts';
import type { WorkerFlags } from './worker.ts';

program.name('stagelet').description("Spark's engine for Node");
/** Errors quote arguments, and a password may be in a URL or after an unknown flag. Our own example stays whole. */
const withoutSecrets = (text: string): string =>
  text.replace(/\/\/(?!user:password@)\S*@/g, '//…@').replace(/(unknown option '[^=']*=).*/, "$1…'");
program.configureOutput({ outputError: (text, write) => write(withoutSecrets(text)) });

program
  .command('ui')
  .description("replay an event log or a simulator's trace in the browser, or show a tour of three races")
  .argument('[file]', "what the option 'eventLog' wrote (default: the tour)")
  .option('--port <port>', 'the port on 127.0.0.1 (default: any that is free)', Number)
  .action(async (file: string | undefined, { port = 0 }: { port?: number }) => {
    checkValue('The option --port', port, isIntegerBetween(0, 65_535));
    const { serveReplay, serveTour } = await import('../ui/replay.ts');
    if (file !== undefined) return console.log(`Replaying ${file} at ${await serveReplay(file, port)}`);
    const { playTour } = await import('./tour.ts');
    console.log(`A tour of three races is at ${await serveTour(await playTour(), port)}`);
  });

program
  .command('shell')
  .description('start a Node REPL with a context ready as sc')
  .option('--executors <count>', 'how many executors to run', Number)
  .option('--memory <size>', 'memory per executor, such as 512MB')
  .action(async (options: { executors?: number; memory?: string }) => (await import('./shell.ts')).runShell(options));

program
  .command('worker')
  .description("run the executors of programs whose 'backend' is this NATS server")
  .argument('<url>', 'such as nats://host:4222, or tls://user:password@host:4222')
  .option(
    '--executors <count>',
    'executors for each application (default: one for each core, if the memory holds them)',
    Number,
  )
  .option('--memory <size>', "the most for each executor, such as 2GB (default: half the machine's, shared out)")
  .option('--applications <count>', 'the most applications at once', Number, 8)
  .option('--drain-timeout <ms>', 'how long running work gets after SIGTERM', Number, 60_000)
  .option('--name <name>', 'what errors and events call this worker (default: the host name)')
  .option('--local-dir <folder>', 'for shuffles, spills and cached blocks (default: the temporary folder)')
  .option('--creds <file>', 'a NATS credentials file (default: NATS_CREDS)')
  .option('--ca <file>', "the authority that signed the server's certificate (default: NATS_CA)")
  .option('--cert <file>', 'a client certificate (default: NATS_CERT)')
  .option('--key <file>', "the client certificate's key (default: NATS_KEY)")
  .option('--allow-unauthenticated', 'accept a server beyond loopback that has no login')
  .action(async (url: string, flags: WorkerFlags) => (await import('./worker.ts')).runWorker(url, flags));

const durable = program.command('durable').description('list or prune what durable() has stored');
const FOLDER = ['<checkpointDir>', "the program's 'checkpointDir': a folder or an s3:// path"] as const;
const NAME = ['[name]', 'only what is stored under this name'] as const;

durable
  .command('list')
  .description('show each name and version of the code, with its size and last use')
  .argument(...FOLDER)
  .argument(...NAME)
  .action(async (folder: string, name?: string) => (await import('./durable.ts')).listDurable(folder, name));

durable
  .command('prune')
  .description('remove all that the latest run of each name did not use')
  .argument(...FOLDER)
  .argument(...NAME)
  .option('--all', 'remove what the latest run used, too')
  .option('--dry-run', 'only say what would be removed')
  .action(async (folder: string, name: string | undefined, flags: { all?: boolean; dryRun?: boolean }) =>
    (await import('./durable.ts')).pruneDurable(folder, name, flags),
  );

await program.parseAsync().catch((error: unknown) => program.error(`error: ${messageOf(error)}`));
