import { createBackend } from '../backends/index.ts';
import { checkRuntime } from '../backends/runtime.ts';
import { warmUp } from '../closure/index.ts';
import { NatsBackend } from '../cluster/node/backend.ts';
import { nodePorts } from '../ports/node.ts';
import { Context } from './context.ts';
import { durableLine } from './durable-line.ts';
import { logOutlets } from './log-outlets.ts';
import { backendOf, checkContextOptions, type ContextOptions, settingsOf, uiPortOf } from './options.ts';
import { preparationOf } from './preparation.ts';
import { showProgress } from './progress.ts';

// Where a program begins. This folder turns the user's options (`options.ts`) into settings, a backend and log outlets,
// and gives them to a `Context` (`context.ts`), which is the public face of the scheduler.

/** Returns at once, while the executors start. An idle context does not keep the process alive. */
export function createContext(options: ContextOptions = {}): Context {
  checkRuntime();
  checkContextOptions(options);
  const { inspect, eventLog, progress = process.stderr.isTTY } = options;
  const backend = backendOf(options);
  const settings = settingsOf(options, typeof backend === 'string' ? backend : 'cluster', nodePorts.chance.id());
  const preparation = preparationOf(options, typeof backend !== 'string');
  const outlets = logOutlets(eventLog, uiPortOf(options), () => context);
  const context: Context = new Context({
    settings,
    ports: nodePorts,
    preparation,
    backend:
      typeof backend === 'string'
        ? createBackend(backend)
        : new NatsBackend(backend, settings, options.memory !== undefined),
    inspect: typeof inspect === 'object' ? (event) => inspect.next!(event) : inspect,
    ...outlets,
  });
  if (options.profile && !settings.profile) {
    nodePorts.warn(
      "The option 'profile' does nothing here, since only the page shows a profile. Add 'ui' or 'eventLog'.",
    );
  }
  if (progress) showProgress(context, process.stderr);
  if (options.progress !== false) context.on('durable', (event) => process.stderr.write(durableLine(event)));
  warmUp();
  return context;
}
