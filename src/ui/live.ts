import type { Socket } from 'node:net';
import { Backlog } from './backlog.ts';
import type { LogLine } from './log.ts';
import { servePage } from './server.ts';
import type { Commands } from './server.ts';
import { Viewer } from './viewer.ts';

const MAX_VIEWERS = 16;
/** How long open pages get to read the last lines. */
const FAREWELL_MS = 5000;

export interface LivePage {
  readonly url: string;
  /** The log's last line closes the server. */
  readonly write: (line: LogLine, text: string) => void;
}

/** Serves the page of a running context, without keeping its process alive. */
export async function serveLive(port: number, commands: Commands): Promise<LivePage> {
  const backlog = new Backlog();
  const viewers = new Set<Viewer>();
  const { server, url } = await servePage(port, {
    commands,
    sendLog(response) {
      if (viewers.size >= MAX_VIEWERS || !server.listening) {
        return void response.writeHead(503).end(`At most ${MAX_VIEWERS} pages can watch a running context.`);
      }
      const viewer = new Viewer(response, backlog.lines());
      viewers.add(viewer);
      response.on('close', () => viewers.delete(viewer));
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
      for (const viewer of viewers) viewer.end();
      viewers.clear();
      setTimeout(() => server.closeAllConnections(), FAREWELL_MS).unref();
    },
  };
}
