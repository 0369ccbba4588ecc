import { fork } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import { hostname } from 'node:os';
import { StringDecoder } from 'node:string_decoder';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../protocol/backend.ts';
import { Channel } from './channel.ts';
import { executorEntry, exited, heapLimits, outOfMemory } from './executor-entry.ts';
import { inheritedFlags, START_FOLDER } from './flags.ts';
import { frozenProbe } from './frozen.ts';
import type { Janitor } from './janitor.ts';
import { canShareStdout, OutputRelay, STREAM_NAMES } from './output.ts';
import { joiningPieces, sendingPieces } from './pieces.ts';
import { watchSurroundings } from './surroundings.ts';

const STDERR_TAIL_CHARACTERS = 8192;
const QUOTED_CHARACTERS = 800;
/** A process that the executor started may hold its pipes open, so its last output gets only this long to arrive. */
const LAST_WORDS_MS = 250;

export function startProcess(setup: ExecutorSetup, listener: ExecutorListener, janitor: Janitor): ExecutorLink {
  const { oldSpaceMb, firstOldSpaceMb, semiSpaceMb } = heapLimits(setup.settings);
  const child = fork(executorEntry(), process.argv.slice(2), {
    execArgv: [
      ...inheritedFlags('process'),
      `--max-old-space-size=${oldSpaceMb}`,
      `--initial-old-space-size=${firstOldSpaceMb}`,
      `--max-semi-space-size=${semiSpaceMb}`,
    ],
    cwd: existsSync(START_FOLDER) ? START_FOLDER : undefined,
    env: process.env,
    serialization: 'advanced',
    stdio: ['ignore', canShareStdout() ? 'inherit' : 'pipe', 'pipe', 'ipc'],
  });
  const forget = child.pid === undefined ? undefined : janitor.watch({ pid: child.pid });

  const pipes = STREAM_NAMES.flatMap((name) => {
    const pipe = child[name] as Socket | null | undefined;
    return pipe ? [{ pipe, relay: new OutputRelay(pipe, name) }] : [];
  });
  // The end of stderr is the only place where V8 says why it aborted.
  let tail = '';
  const decoder = new StringDecoder();
  child.stderr?.on('data', (chunk: Buffer) => {
    tail = (tail + decoder.write(chunk)).slice(-STDERR_TAIL_CHARACTERS);
  });

  let ended = false;
  const channel = new Channel(
    setup,
    // A send fails only when the executor has gone, and then its exit is reported.
    sendingPieces((message, onSent) => (child.connected ? child.send(message, onSent) : setImmediate(onSent))),
    (messages) => {
      if (!ended) listener.onMessages(messages);
    },
    watchSurroundings(),
  );
  const end = (reason: string): void => {
    if (ended) return;
    ended = true;
    for (const { pipe } of pipes) pipe.destroy();
    listener.onExit(reason);
  };
  const explain = (code: number | null, signal: NodeJS.Signals | null): string => {
    if (code !== 0 && /heap out of memory|invalid (size error|array length|table size)/i.test(tail))
      return outOfMemory(setup.settings);
    if (signal === 'SIGKILL')
      return "was killed by SIGKILL. If the system ran out of memory, lower 'memory' or 'executors'";
    const words = tail.trim().slice(-QUOTED_CHARACTERS);
    return (
      (signal ? `was killed by ${signal}` : exited(code, channel.hasStarted)) +
      (words && `. Its stderr ended with:\n${words}\n`)
    );
  };
  const receive = joiningPieces((message) => channel.receive(message));
  child.on('message', receive);
  child.on('error', (error) => {
    if (child.pid === undefined) end(`could not be spawned: ${error.message}`);
  });
  child.on('close', (code, signal) => end(explain(code, signal)));
  child.on('exit', (code, signal) => {
    forget?.();
    for (const { relay } of pipes) relay.hurry();
    // The pipes are read once more first, in case the driver was busy for all that time.
    setTimeout(() => setImmediate(() => end(explain(code, signal))), LAST_WORDS_MS).unref();
  });

  child.unref();
  child.channel?.unref();
  for (const { pipe } of pipes) pipe.unref();
  return {
    pid: child.pid ?? -1,
    host: hostname(),
    send: (messages) => channel.send(messages),
    isFrozen: frozenProbe(child.pid ?? -1),
    kill: () => void child.kill('SIGKILL'),
  };
}
