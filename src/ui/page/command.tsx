import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Feed } from './model/feed.ts';

/** For this long after a button has moved away, a click on its old place is taken to be meant for it. */
const REACTION_MS = 1000;
const LABELS = { cancel: ['Cancel', 'Cancelling…'], kill: ['Kill', 'Killing…'] };

interface Place {
  readonly command: string;
  readonly box: DOMRect;
}

/** Where buttons have lately been. */
let vacated: (Place & { readonly leftAt: number })[] = [];

function placesOfButtons(): Place[] {
  return Array.from(document.querySelectorAll<HTMLElement>('[data-command]'), (button) => ({
    command: button.dataset.command!,
    box: button.getBoundingClientRect(),
  }));
}

/** Runs `draw`, and notes the buttons that it moves or removes. Another job's button may slide into their place. */
export function notingMovedButtons(draw: () => void): void {
  const before = placesOfButtons();
  draw();
  const after = placesOfButtons();
  const leftAt = performance.now();
  const moved = before.filter((was) => !after.some((is) => is.command === was.command && is.box.y === was.box.y));
  vacated = [...vacated.filter(isRecent), ...moved.map((place) => ({ ...place, leftAt }))];
}

const isRecent = ({ leftAt }: { leftAt: number }): boolean => performance.now() - leftAt < REACTION_MS;

function wasMeantForAnother(command: string, { detail, clientX: x, clientY: y }: MouseEvent): boolean {
  const isUnder = ({ left, right, top, bottom }: DOMRect): boolean =>
    x >= left && x <= right && y >= top && y <= bottom;
  const isByKeyboard = detail === 0;
  return !isByKeyboard && vacated.some((place) => place.command !== command && isRecent(place) && isUnder(place.box));
}

interface Props {
  readonly feed: Feed;
  readonly name: 'cancel' | 'kill';
  readonly id: string | number;
}

/** Cancels a job or kills an attempt. Only a live page has it. */
export function Command({ feed, name, id }: Props): VNode | null {
  const [{ refusal }, setAnswer] = useState<{ refusal?: string }>({});
  if (feed.status !== 'live') return null;
  const command = `${name}/${id}`;
  const isSent = feed.hasSent(command);
  const onClick = (event: MouseEvent): void => {
    if (feed.hasSent(command)) return;
    if (wasMeantForAnother(command, event)) return setAnswer({ refusal: 'Not done: the rows had just moved.' });
    void feed.send(command).then((refusal) => setAnswer({ refusal }));
    setAnswer({});
  };
  // A button that is truly disabled would lose the focus.
  return (
    <span class="command">
      {refusal && <span role="alert">{refusal}</span>}
      <button class="danger" data-command={command} aria-disabled={isSent} onClick={onClick}>
        {LABELS[name][Number(isSent)]}
      </button>
    </span>
  );
}
