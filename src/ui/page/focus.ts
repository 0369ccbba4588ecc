/** Puts the focus on any element, even one that the Tab key passes over. */
export function focusOn(element: HTMLElement): void {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/**
 * Runs `draw`. If that removes or disables what has the focus, the nearest card that is left gets it, or else the view,
 * so that the Tab key carries on from there.
 */
export function keepingFocus(draw: () => void): void {
  const focused = document.activeElement as HTMLElement;
  const heirs = [focused, focused.closest<HTMLElement>('.card'), focused.closest('main')];
  draw();
  const isUsable = (element: Element | null): boolean => element?.isConnected === true && !element.matches(':disabled');
  const { activeElement } = document;
  if (activeElement !== document.body && isUsable(activeElement)) return;
  const heir = heirs.find(isUsable);
  if (heir && heir !== document.body) focusOn(heir);
}
