import { nodePorts } from '../ports/node.ts';
import { AbortError, messageOf } from '../protocol/errors.ts';
import type { Commands } from '../ui/server.ts';
import type { LogLine } from '../ui/log.ts';
import { LogFile } from '../ui/log-file.ts';
import { Context, type ContextParts } from './context.ts';

type Outlet = (line: LogLine, text: string) => void;

/** Sends a context's log to a file, to a live page, to both or nowhere. */
export function logOutlets(
  path: string | undefined,
  port: number | undefined,
  context: () => Context,
): Pick<ContextParts, 'record' | 'uiUrl'> {
  const file = path === undefined ? undefined : new LogFile(path, nodePorts.warn);
  const page = port === undefined ? undefined : openPage(port, commandsFor(context));
  if (!file && !page) return {};
  return {
    uiUrl: page && (() => page.url),
    record(line) {
      const text = JSON.stringify(line);
      page?.write(line, text);
      file?.write(text);
      if (line.type === 'end') file?.close();
    },
  };
}

/** Starts the live page. Its server is imported on demand, so the first lines of the log are kept until it is up. */
function openPage(port: number, commands: Commands): { write: Outlet; url: Promise<string> } {
  const early: Parameters<Outlet>[] = [];
  let write: Outlet = (...written) => void early.push(written);
  const url = import('../ui/live.ts').then(async ({ serveLive }) => {
    const page = await serveLive(port, commands);
    write = page.write;
    for (const written of early.splice(0)) write(...written);
    return page.url;
  });
  url.then(
    (address) => console.error(`stagelet: watch this run at ${address}`),
    (error: unknown) => {
      write = () => {};
      early.length = 0;
      nodePorts.warn(`${messageOf(error)} Jobs go on without the page.`);
    },
  );
  return { url, write: (line, text) => write(line, text) };
}

function commandsFor(context: () => Context): Commands {
  return {
    cancel(jobId) {
      const { jobs } = Context.schedulerOf(context());
      const job = [...jobs.active].find(({ event }) => String(event.jobId) === jobId);
      if (job) jobs.end(job, new AbortError('The job was cancelled from the live page.'));
      return job !== undefined;
    },
    kill: (attemptId) => context().killAttempt(attemptId, { reason: 'it was killed from the live page' }),
  };
}
