import { expect, it } from 'vitest';
import { joiningPieces, piecesOf, sendingPieces } from '../../src/backends/pieces.ts';

const bytesOf = (length) => Uint8Array.from({ length }, (_, index) => index);

it('sends a large message in pieces of bounded size, and a small one as it is', () => {
  const large = {
    stagelet: [
      { type: 'putBlob', bytes: bytesOf(250).subarray(7) },
      { type: 'launch', task: { splits: new Map([['0.0', [bytesOf(100), bytesOf(0), Buffer.from('text')]]]) } },
      { type: 'ended', report: { result: [bytesOf(60), bytesOf(60)], sizes: [1, 2], times: Float64Array.of(0.5) } },
    ],
  };
  const small = { stagelet: [{ type: 'putBlob', bytes: bytesOf(100) }] };
  const received = [];
  const listener = joiningPieces((message) => received.push(message));
  expect(piecesOf(small, 100)).toEqual([small]);
  for (const message of [large, small, large]) piecesOf(message, 100).forEach((piece) => listener(piece));
  expect(received).toStrictEqual([large, small, large]);
  const sizes = piecesOf(large, 100).slice(0, -1).map(({ stageletPiece }) => stageletPiece.bytes.length);
  expect(Math.max(...sizes)).toBe(100);
});

it.each([
  ['a result', { report: { result: [bytesOf(60), bytesOf(60)] } }],
  ['parallelized records', { task: { splits: new Map([['0.0', [bytesOf(101)]]]) } }],
  ["an accumulator's update", { report: { updates: [{ values: [['id', bytesOf(101)]] }] } }],
  ['a block', { response: { frames: [bytesOf(101)] } }],
])('finds the bytes of %s', (_name, message) => {
  expect(piecesOf({ stagelet: [message] }, 100).length).toBeGreaterThan(1);
});

it('a piece is sent only when the one before has left, small arrays take none, and later messages keep their place', () => {
  const messages = [{ large: Buffer.alloc(5 << 20, 7), small: Array.from({ length: 100 }, (_, n) => Uint32Array.of(n)) }, { later: 1 }];
  const [received, unsent] = [[], []];
  const listener = joiningPieces((message) => received.push(message));
  messages.forEach(sendingPieces((piece, onSent) => (listener(piece), unsent.push(onSent))));
  for (let piece = 0; piece < 4; piece++) {
    expect(unsent).toHaveLength(1);
    unsent.pop()();
  }
  expect(received[0].large.equals(messages[0].large)).toBe(true);
  expect([received[0].small, received[1]]).toEqual([messages[0].small, messages[1]]);
});
