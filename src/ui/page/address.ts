// The address holds the place, as in `#/stage/3?attempts.page=2`. Its route picks a view, and its parameters hold what
// the user has done there, so that a copied link, a reload and the Back button all lead to the same sight.

/** A parameter that is `undefined` or empty is left out of the address. */
export type AddressParameters = Readonly<Record<string, string | number | undefined>>;

/** Browsers refuse to rewrite the address more than about three times a second for long, which a slider would do. */
const WRITE_INTERVAL_MS = 350;

/** What follows the `#`. It is ahead of the browser's address while a write waits for its turn. */
let hash = location.hash;
let written = hash;
let writeTimer: ReturnType<typeof setTimeout> | undefined;
let onChange = (): void => {};

function parse(): { path: string; query: URLSearchParams } {
  const [, path = '', query = ''] = /^#?([^?]*)\??(.*)$/s.exec(hash)!;
  return { path, query: new URLSearchParams(query) };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function write(): void {
  if (hash === written || location.hash !== written) return;
  history.replaceState(history.state, '', hash);
  hash = written = location.hash;
  clearTimeout(writeTimer);
  writeTimer = setTimeout(() => {
    writeTimer = undefined;
    write();
  }, WRITE_INTERVAL_MS);
}

/** A link is about to be followed, and Back must return to the place as it is now. */
function saveForBack(): void {
  write();
  history.replaceState({ scrollY }, '');
}

/** Calls `listener` after each navigation, and after each change of a parameter. */
export function watchAddress(listener: () => void): void {
  onChange = listener;
  addEventListener('hashchange', () => {
    hash = written = location.hash;
    listener();
  });
  addEventListener('click', ({ target }) => (target as Element).closest('a') && saveForBack(), { capture: true });
}

/** Such as `['stage', '3']`. */
export const currentRoute = (): string[] => parse().path.split('/').slice(1).map(decode);

/** It may hold anything, since users can edit the address. */
export const parameter = (name: string): string | undefined => parse().query.get(name) ?? undefined;

/** A parameter that is a whole number from 0 up, or else `undefined`. */
export function wholeParameter(name: string): number | undefined {
  const text = parameter(name) ?? '';
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}

/** Changes some parameters of this view, and draws the page again. It adds nothing to the browser's history. */
export function setParameters(changes: AddressParameters): void {
  hash = withParameters(hash || '#/', changes);
  if (writeTimer === undefined) write();
  onChange();
}

/** A link with some parameters changed, as in `withParameters(linkTo('machines', actorId), { step: 7 })`. */
export function withParameters(link: string, changes: AddressParameters): string {
  const [path, text] = link.split(/\?(.*)/s);
  const query = new URLSearchParams(text);
  for (const [name, value = ''] of Object.entries(changes)) {
    if (value === '') query.delete(name);
    else query.set(name, String(value));
  }
  return query.size > 0 ? `${path}?${query.toString()}` : path!;
}

/** A link to a detail of a view. If that view is the one that is open, the link keeps its parameters. */
export function linkWithin(view: string, detail: string): string {
  const { path, query } = parse();
  const isOpen = `#${path}/`.startsWith(`${view}/`);
  return withParameters(view + detail, isOpen ? Object.fromEntries(query) : {});
}

/** How far down the page was when the user left this entry of the history. It is 0 for a new entry. */
export const savedScroll = (): number => (history.state as { scrollY?: number } | null)?.scrollY ?? 0;

/** Goes where a link would. */
export function navigate(link: string): void {
  saveForBack();
  location.hash = link;
}
