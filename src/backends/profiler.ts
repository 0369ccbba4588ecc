import { console as inspectorConsole, type Profiler as V8, Session } from 'node:inspector';
import { setFlagsFromString } from 'node:v8';
import type { Cancel, Profile, Profiler } from '../ports/index.ts';
import { nodePorts } from '../ports/node.ts';
import { callTreeOf, type Sample, samplesOf } from './call-tree.ts';

/** A recording is reported after this long, or at the end of an attempt once it is `MIN_RECORDING_MS` old. */
const MAX_RECORDING_MS = 1000;
const MIN_RECORDING_MS = 250;
/** To start sampling, V8 walks the whole heap. So it goes on for this long after the last attempt. */
const LINGER_MS = 10_000;

const { clock, chance } = nodePorts;

/** The time for which one attempt ran. */
interface Span {
  readonly stage: string;
  readonly from: number;
  to: number;
  report(profile: Profile): void;
}

interface Recording {
  readonly title: string;
  readonly from: number;
  readonly cancelTimer: Cancel;
}

/**
 * Samples this thread with V8's profiler, and gives each sample to the stages that had an attempt running. Recordings
 * overlap, so that V8 does not stop between them, and only those of `console.profile` can.
 */
class ThreadProfiler implements Profiler {
  #session: Session | undefined;
  #recording: Recording | undefined;
  #spans: Span[] = [];
  #lastEndAt = 0;

  follow(stage: string, report: Span['report']): Cancel {
    this.#recording ??= this.#record();
    const span = { stage, report, from: clock.now(), to: Infinity };
    this.#spans.push(span);
    return () => {
      span.to = clock.now();
      this.#lastEndAt = span.to;
      if (span.to - this.#recording!.from >= MIN_RECORDING_MS) this.flush();
    };
  }

  flush(): void {
    if (!this.#recording) return;
    const { title, from, cancelTimer } = this.#recording;
    const spans = this.#spans;
    this.#spans = spans.filter(({ to }) => to === Infinity);
    cancelTimer();
    const isNeeded = this.#spans.length > 0 || clock.now() - this.#lastEndAt < LINGER_MS;
    this.#recording = isNeeded ? this.#record() : undefined;

    const session = this.#session!;
    session.on('Profiler.consoleProfileFinished', ({ params }) => {
      if (params.title === title) share(params.profile, from, spans);
    });
    inspectorConsole.profileEnd(title);
    session.removeAllListeners();
    if (isNeeded) return;
    session.disconnect();
    this.#session = undefined;
  }

  #record(): Recording {
    if (!this.#session) {
      // V8 would count a function that it has inlined as part of its caller, which is often the engine's loop.
      setFlagsFromString('--no-turbo-inlining --no-maglev-inlining');
      this.#session = new Session();
      this.#session.connect();
      this.#session.post('Profiler.enable');
    }
    const [title, from] = [`stagelet ${chance.id()}`, clock.now()];
    inspectorConsole.profile(title);
    return { title, from, cancelTimer: clock.after(MAX_RECORDING_MS, () => this.flush()) };
  }
}

/** Reports to each stage the samples that were taken while its attempts ran. */
function share(recorded: V8.Profile, startedAt: number, spans: readonly Span[]): void {
  const stages = new Map(spans.map(({ stage, report }) => [stage, { report, samples: [] as Sample[], sharedMs: 0 }]));
  for (const sample of samplesOf(recorded, startedAt)) {
    const running = spans.filter(({ from, to }) => from <= sample.time && sample.time <= to);
    const owners = new Set(running.map(({ stage }) => stages.get(stage)!));
    for (const owner of owners) {
      owner.samples.push(sample);
      if (owners.size > 1) owner.sharedMs += sample.durationMs;
    }
  }
  for (const { report, samples, sharedMs } of stages.values()) {
    if (samples.length > 0) report({ root: callTreeOf(recorded, samples), sharedMs });
  }
}

/** There is one for the thread, which all `inline` executors share. */
export const threadProfiler: Profiler = new ThreadProfiler();
