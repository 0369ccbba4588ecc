import { render } from 'preact';
import { currentRoute, watchAddress } from './address.ts';
import { App } from './app.tsx';
import { notingMovedButtons } from './command.tsx';
import { keepingFocus } from './focus.ts';
import { Feed } from './model/feed.ts';

const MIN_PAUSE_MS = 100;
const TICK_MS = 500;

let isDue = false;
let pauseMs = 0;

function draw(): void {
  const start = performance.now();
  // The server is on this machine, so the two clocks agree, and running attempts grow between lines.
  if (feed.status === 'live') feed.model.now = Math.max(feed.model.now, Date.now());
  keepingFocus(() => render(<App feed={feed} route={currentRoute()} />, document.body));
  // However much there is to draw, most of the time is left for reading the log and for the user.
  pauseMs = Math.max(MIN_PAUSE_MS, 5 * (performance.now() - start));
}

function drawSoon(): void {
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    notingMovedButtons(draw);
  }, pauseMs);
}

const feed = new Feed(drawSoon);
watchAddress(draw);
addEventListener('resize', drawSoon);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);
setInterval(() => feed.status === 'live' && feed.model.running.size > 0 && drawSoon(), TICK_MS);
draw();
void feed.run();
