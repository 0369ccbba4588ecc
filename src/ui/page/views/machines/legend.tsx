import type { ComponentChildren, VNode } from 'preact';

function state(classes: string, name: string, mark?: ComponentChildren): VNode {
  return (
    <g class={`state atomic ${classes}`}>
      <rect x="1" y="1" width="86" height="22" rx="6" />
      {mark}
      <text class="name" x="44" y="16" text-anchor="middle">
        {name}
      </text>
    </g>
  );
}

function arrow(text: string, classes = ''): VNode {
  return (
    <>
      <path class={`arrow ${classes}`} d="M2 19H86" />
      <text class="label" x="44" y="12">
        <tspan class={`trigger ${classes}`}>{text}</tspan>
      </text>
    </>
  );
}

/** For each drawing, a sample of each of its marks, and what that means. */
const entries = (): Record<string, [sample: VNode, meaning: string][]> => ({
  'In a chart': [
    [state('active', 'now'), 'The state that the actor is in. It is also in each box around that.'],
    [state('', 'first', <circle cx="12" cy="12" r="3" />), 'The state in which a chart, or a box, starts.'],
    [state('', 'last', <rect class="final" x="3.5" y="3.5" width="81" height="17" rx="4" />), 'The actor ends here.'],
    [state('lost', 'gone'), 'The actor was here when its executor was lost.'],
    [arrow('event [guard]'), 'A transition, taken on that event if the guard holds.'],
    [arrow('[guard]'), 'Taken without an event, as soon as the guard holds. The last resort is “otherwise”.'],
    [arrow('kill', 'lit'), "What this step took. If it is pale, this step is another actor's."],
    [
      <text class="note" x="4" y="16">
        on, entry
      </text>,
      'Events that are handled without leaving the box, and actions that run on entering it.',
    ],
  ],
  'Among the messages': [
    [arrow('enter'), 'An event from one actor to another.'],
    [arrow('ready', 'own'), 'An event from the engine, or from an actor that has no lane here.'],
    [
      <g class="pill taskAttempt">
        <rect x="12" y="4" width="64" height="16" rx="8" />
        <text x="44" y="16">
          waiting
        </text>
      </g>,
      'The state that the event led to. A dot means that the state is the same.',
    ],
    [
      <text class="note" x="4" y="16">
        12 ms +3 ms
      </text>,
      "The time since the context started, and the pause before. An executor's news may come out of turn.",
    ],
    [
      <text class="note" x="4" y="16">
        2.0.5 #1
      </text>,
      'Stage 2, stage attempt 0, partition 5, attempt number 1. Without the number, it is the task.',
    ],
  ],
});

export function ChartLegend(): VNode {
  return (
    <>
      <button popovertarget="chart-legend">Legend</button>
      <section id="chart-legend" class="card chart-legend" aria-label="Legend" popover>
        <p>
          <span>
            An <b>actor</b> is a running statechart, such as one task. It changes state only when it is sent an event.
          </span>
          <button popovertarget="chart-legend" popovertargetaction="hide">
            Close
          </button>
        </p>
        {Object.entries(entries()).map(([title, samples]) => (
          <div>
            <h2>{title}</h2>
            {samples.map(([sample, meaning]) => (
              <p>
                <svg width="90" height="24" aria-hidden="true">
                  {sample}
                </svg>
                {meaning}
              </p>
            ))}
          </div>
        ))}
      </section>
    </>
  );
}
