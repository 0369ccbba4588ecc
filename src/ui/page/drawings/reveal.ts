/**
 * Scrolls a box, and never the page, as little as it takes to show an element inside it. The box's `scroll-padding` is
 * kept clear, and of an element that does not fit, the top left is shown.
 */
export function reveal(view: Element, element: Element | null | undefined): void {
  if (!element) return;
  const [outer, inner, style] = [view.getBoundingClientRect(), element.getBoundingClientRect(), getComputedStyle(view)];
  const padding = (side: string): number => parseFloat(style.getPropertyValue(`scroll-padding-${side}`)) || 0;
  const shift = (toShowEnd: number, toShowStart: number): number => Math.min(Math.max(0, toShowEnd), toShowStart);
  view.scrollBy(
    shift(inner.right - outer.left - view.clientWidth + padding('right'), inner.left - outer.left - padding('left')),
    shift(inner.bottom - outer.top - view.clientHeight + padding('bottom'), inner.top - outer.top - padding('top')),
  );
}
