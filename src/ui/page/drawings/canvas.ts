import type { RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

export interface Brush {
  readonly pen: CanvasRenderingContext2D;
  readonly width: number;
  /** The value of a CSS variable, so that drawings follow the theme. */
  readonly colour: (name: string) => string;
}

/** A canvas as wide as its place, painted afresh at every render. */
export function useCanvas(height: number, paint: (brush: Brush) => void): RefObject<HTMLCanvasElement | null> {
  const ref = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const canvas = ref.current!;
    canvas.style.height = `${height}px`;
    const width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext('2d')!;
    const style = getComputedStyle(canvas);
    const colours: Record<string, string> = {};
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = 'middle';
    paint({ pen, width, colour: (name) => (colours[name] ??= style.getPropertyValue(`--${name}`)) });
  });
  return ref;
}

/** Round numbers between two bounds: about as many as wanted, or fewer. */
export function ticks(from: number, to: number, wanted: number): number[] {
  const rough = (to - from) / Math.max(1, wanted);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, place) => (first + place) * step);
}
