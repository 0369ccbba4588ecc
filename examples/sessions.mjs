// Cuts a web log into sessions: a visitor's requests with no pause longer than half an hour.
// Usage: node examples/sessions.mjs [FILE...]     Each line is: TIME VISITOR PATH
import { createContext } from 'stagelet';

const MAX_PAUSE_MS = 30 * 60_000;

/** Visitor n comes n + 1 times, two hours apart, and reads a page every five minutes. */
function* madeUpLog(visitor) {
  for (let visit = 0; visit <= visitor; visit++) {
    for (const [page, path] of ['/', '/docs', '/pricing'].slice(0, 1 + (visit % 3)).entries())
      yield `${new Date(Date.UTC(2025, 0, 1, 2 * visit, 5 * page)).toISOString()} visitor-${visitor} ${path}`;
  }
}

function parse(line) {
  const [stamp, visitor, path] = line.trim().split(/\s+/);
  const time = Date.parse(stamp);
  if (Number.isNaN(time) || path === undefined) throw new Error(`Expected TIME VISITOR PATH, but a line is: ${line}`);
  return [visitor, { time, path }];
}

function sessionsOf(requests) {
  const sessions = [];
  for (const request of requests.toSorted((a, b) => a.time - b.time)) {
    const last = sessions.at(-1);
    if (last && request.time - last.at(-1).time <= MAX_PAUSE_MS) last.push(request);
    else sessions.push([request]);
  }
  return sessions;
}

const sc = createContext();
const files = process.argv.slice(2);
const lines = files.length > 0 ? sc.textFile(files) : sc.range(0, 30).flatMap(madeUpLog);

// Cached, since two actions read it.
const sessions = lines
  .filter((line) => line.trim() !== '')
  .map(parse)
  .groupByKey()
  .flatMap(([, requests]) => sessionsOf(requests))
  .cache();

const minutes = await sessions.map((session) => (session.at(-1).time - session[0].time) / 60_000).stats();
console.log(`${minutes.count} sessions, ${minutes.mean.toFixed(1)} minutes on average`);

const exits = await sessions
  .map((session) => [session.at(-1).path, 1])
  .reduceByKey((a, b) => a + b)
  .top(5, ([, count]) => count);
for (const [path, count] of exits) console.log(`${count} ended at ${path}`);
await sc.stop();
