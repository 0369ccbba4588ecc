import type { Socket } from 'node:net';
import { Backlog } from './backlog.ts';
import type { LogLine } from './log.ts';
import { type Commands, servePage } from './server.ts';
import { MAX_STALL_MS, Viewer } from './viewer.ts';

const MAX_VIEWERS = 16;

export interface LivePage {
  readonly url: string;
  /** The log's last line closes the server. */
  readonly write: (line: LogLine, text: string) => void;
}

/** Serves the page of a running context, without keeping its process alive. */
export async function serveLive(port: number, commands: Commands): Promise<LivePage> {
  const backlog = new Backlog();
  const viewers = new Set<Viewer>();
  const endAll = (): void => {
    for (const viewer of viewers) viewer.end();
    viewers.clear();
  };
  const { server, url } = await servePage(port, {
    commands,
    sendLog(response) {
      if (viewers.size >= MAX_VIEWERS || !server.listening) {
        return void response.writeHead(503).end(`At most ${MAX_VIEWERS} pages can watch a running context.`);
      }
      const viewer = new Viewer(response, backlog.lines());
      // A program that just runs out of work would otherwise leave its last job running on the page.
      if (viewers.size === 0) process.on('exit', endAll);
      viewers.add(viewer);
      response.on('close', () => {
        viewers.delete(viewer);
        if (viewers.size === 0) process.off('exit', endAll);
      });
    },
  });
  server.unref().on('connection', (socket: Socket) => socket.unref());
  return {
    url,
    write(line, text) {
      backlog.add(line, text);
      for (const viewer of viewers) viewer.write(text);
      if (line.type !== 'end') return;
      // In this order, since closing cuts every connection whose answer has ended, sent or not.
      server.close();
      endAll();
      setTimeout(() => server.closeAllConnections(), MAX_STALL_MS).unref();
    },
  };
}
