import { isPreloading } from './executor-entry.ts';

const OTHER_RUNTIMES = { bun: 'Bun', deno: 'Deno' };

/** Throws where no context can work. */
export function checkRuntime(): void {
  for (const [key, name] of Object.entries(OTHER_RUNTIMES)) {
    if (key in process.versions) {
      throw new Error(
        `stagelet cannot run on ${name}, because it reads what functions capture through Node's inspector: run this program with node.`,
      );
    }
  }
  if (isPreloading()) {
    throw new Error(
      'A module named by --import or --require cannot call createContext(), because executors preload it too, and each would start more of them. Create the context in the main script, or on first use.',
    );
  }
}
