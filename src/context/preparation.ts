import { addImportedModules, captureSetup, SettingsWatch } from '../closure/index.ts';
import { isImportingForExecutor } from '../executor/setup.ts';
import type { Preparation } from '../scheduler/stage-plan.ts';
import { findImportedModules } from './imported-modules.ts';
import type { ContextOptions } from './options.ts';

let hasCreatedContext = false;

/** Finds the modules and captures the function with which each executor is set up. */
export function preparationOf({ setup, importOnExecutors = [] }: ContextOptions, isOnCluster: boolean): Preparation {
  // A driver may create a context while its inline executor imports. Unlike an executor, it has created one before.
  if (isImportingForExecutor() && !hasCreatedContext) {
    throw new Error(
      "A module that 'importOnExecutors' lists calls createContext(), or imports one that does. Move what executors " +
        'need into a module that does neither, and list that.',
    );
  }
  hasCreatedContext = true;
  const modules = findImportedModules([importOnExecutors].flat());
  const release = addImportedModules(modules);
  const settingsWatch = new SettingsWatch();
  try {
    return {
      // The driver's paths are left out, since a worker finds the modules from its own working folder.
      modules: isOnCluster ? modules.map(({ id, esm }) => ({ id, esm })) : modules,
      closure: setup && captureSetup(setup, settingsWatch),
      settingsWatch,
      release,
    };
  } catch (error) {
    release();
    throw error;
  }
}
