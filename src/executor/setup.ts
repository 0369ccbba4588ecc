import { addImportedModules, fileOfImported, loadModule } from '../closure/executor-side.ts';
import type { SetupSpec } from '../protocol/plan.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { CodeStore } from './code-store.ts';
import { runInside, type Ambient, type AmbientHolder } from './task-context.ts';

/** What the setup needs of the attempt that waits for it. */
interface Attempt extends RunningTask, Omit<Ambient, 'lasting'> {
  readonly description: { readonly binaryId: string; readonly jobId: number };
  readonly services: { readonly code: CodeStore; readonly lasting: Ambient['lasting'] };
}

let importers = 0;

/** Whether an executor in this thread is importing the modules that `importOnExecutors` lists. */
export const isImportingForExecutor = (): boolean => importers > 0;

/** Imports the modules of `importOnExecutors` and runs `setup`, once, ahead of an executor's first task. */
export class Setup {
  isDone = false;
  #outcome: Promise<void> | undefined;
  /** A failure stands for the rest of its job, whose retries would only repeat the effects. The next job tries again. */
  #failedInJob: number | undefined;
  #release: (() => void) | undefined;

  /** Starts the setup if need be, and waits for it. It gives no promise if the context has no setup. */
  ensure(attempt: Attempt): Promise<void> | undefined {
    const { binaryId, jobId } = attempt.description;
    const spec = attempt.services.code.binary(binaryId).setup;
    this.isDone = !spec;
    if (!spec) return undefined;
    if (!this.#outcome || (this.#failedInJob !== undefined && this.#failedInJob !== jobId)) {
      this.#failedInJob = undefined;
      this.#outcome = this.#perform(attempt, spec);
      this.#outcome.then(
        () => (this.isDone = true),
        () => (this.#failedInJob = jobId),
      );
    }
    return attempt.wait('setup', "the executor's setup", this.#outcome);
  }

  /** Forgets the imported modules, which matters where the executor shares its process with the driver. */
  close(): void {
    this.#release?.();
  }

  async #perform({ services, context, accumulators }: Attempt, { modules, closure }: SetupSpec): Promise<void> {
    this.#release ??= addImportedModules(modules.map(({ id, esm, file = fileOfImported(id) }) => ({ id, esm, file })));
    importers++;
    try {
      for (const module of modules) await loadModule(module);
    } finally {
      importers--;
    }
    if (!closure) return;
    const setup = await services.code.build<() => unknown>(closure);
    // It may use perExecutor values, even after the attempt that started it has been killed.
    const holder: AmbientHolder = { ambient: { context, accumulators, lasting: services.lasting } };
    try {
      await runInside(holder, setup);
    } finally {
      holder.ambient = undefined;
    }
  }
}
