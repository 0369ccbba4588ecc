import { parentPort, workerData } from 'node:worker_threads';
import { adoptVitestRoot } from '../closure/executor-side.ts';
import { CodeStore } from '../executor/code-store.ts';
import { Executor } from '../executor/executor.ts';
import type { Ports } from '../ports/index.ts';
import { nodePorts, sharedProcessPorts } from '../ports/node.ts';
import { type Inbound, unwrap, wrap } from './channel.ts';
import { markAsStarted } from './executor-entry.ts';
import { prepareToExit } from './executor-exit.ts';
import { blockOnOutput, STREAM_NAMES, type StreamName } from './output.ts';
import { joiningPieces, piecesOf } from './pieces.ts';
import { threadProfiler } from './profiler.ts';
import { adoptSurroundings } from './surroundings.ts';
import { printTo, type ThreadOutlet } from './thread-output.ts';

// The script of an executor that is a worker thread or a child process.

interface Source {
  on(event: 'message', listener: (message: unknown) => void): unknown;
}

function serve(source: Source, ports: Ports, post: (message: object) => void | Promise<unknown>): void {
  let executor: Executor | undefined;
  source.on('message', (message: unknown) => {
    const body = unwrap<Inbound>(message);
    if (body === undefined) return;
    if ('cwd' in body) return adoptSurroundings(body);
    if (!('setup' in body)) return executor!.receive(body);
    adoptVitestRoot(body.vitestRoot);
    const allPorts = { ...ports, profiler: threadProfiler, prepareToExit };
    const code = new CodeStore({}, { ownsBlobs: true });
    executor = new Executor(body.setup, allPorts, (messages) => post(wrap(messages)), code);
  });
  markAsStarted();
  void post(wrap('listening'));
}

if (parentPort) {
  const outlets = workerData as Record<StreamName, ThreadOutlet>;
  for (const name of STREAM_NAMES) printTo(outlets[name], name);
  serve(parentPort, sharedProcessPorts, parentPort.postMessage.bind(parentPort));
} else {
  STREAM_NAMES.forEach(blockOnOutput);
  // Ctrl-C reaches the whole process group. Whether it ends the program is for the driver to say.
  process.on('SIGINT', () => {});
  process.on('disconnect', () => process.exit());
  const send = process.send!.bind(process);
  // Some packages act differently in a forked process, and a task should find them as the driver does.
  delete process.send;
  // A send fails only when the driver has gone, and then `disconnect` follows.
  const post = (message: object): Promise<unknown> =>
    piecesOf(message)
      .map((piece) => new Promise((sent) => send(piece, sent)))
      .at(-1)!;
  serve({ on: (event, listener) => process.on(event, joiningPieces(listener)) }, nodePorts, post);
}
