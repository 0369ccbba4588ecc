// Each function is rebuilt on its own, so a symbol that several of them capture travels under an id.

const ids = new WeakMap<symbol, string>();
const symbols = new Map<string, WeakRef<symbol>>();
const collected = new FinalizationRegistry<string>((id) => symbols.get(id)?.deref() ?? symbols.delete(id));
let count = 0;

function remember(symbol: symbol, id: string): symbol {
  ids.set(symbol, id);
  symbols.set(id, new WeakRef(symbol));
  collected.register(symbol, id);
  return symbol;
}

/** Ids have one width, so that the size of a closure does not depend on what was sent before it. */
export function idOfSymbol(symbol: symbol): string {
  if (!ids.has(symbol)) remember(symbol, `${(count++).toString(36).padStart(8, '0')}${symbol.description ?? ''}`);
  return ids.get(symbol)!;
}

export function symbolWithId(id: string, description: string | undefined): symbol {
  return symbols.get(id)?.deref() ?? remember(Symbol(description), id);
}
