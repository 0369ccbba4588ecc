import { constructorOf, kindOfPrototype } from '../../serializer/natives.ts';
import { type Handle, TRAVEL } from '../serialized-closure.ts';
import { type Frame, INTO, pathTo } from '../../serializer/path.ts';
import { bundledPackage, isMinified, markExternal } from './bundles.ts';
import { StandIn } from './narrowing.ts';
import { behaviourOf, isUsers } from './origin.ts';
import { Variable } from './variables.ts';

// Chooses the advice for a value that cannot travel. That depends on who made it, which the frames around it tell.

export function framesAround(innermost: Frame | undefined): Frame[] {
  const frames = [];
  for (let frame = innermost; frame; frame = frame.parent) frames.push(frame);
  return frames;
}

const isProgramsVariable = ({ holder }: Frame): boolean =>
  holder instanceof Variable && !holder.site.script.packageFolder;

/** The variable of the program's own code through which a value was reached. */
export const variableAround = (frame: Frame | undefined): Variable | undefined =>
  framesAround(frame).find(isProgramsVariable)?.holder as Variable | undefined;

function isMadeByOthers({ holder }: Frame): boolean {
  if (!holder || holder instanceof StandIn) return false;
  if (holder instanceof Variable) return true;
  if (typeof holder === 'function') return !isUsers(holder);
  const prototype = Object.getPrototypeOf(holder) as object | null;
  const author = prototype && !kindOfPrototype(prototype) && !constructorOf(holder) && behaviourOf(prototype);
  return !!author && !isUsers(author);
}

/** The frame of the outermost value that a package made, among those between the program's variable and this frame. */
export function packageValueAround(frame: Frame | undefined): Frame | undefined {
  const frames = framesAround(frame);
  const end = frames.findIndex(isProgramsVariable);
  return (end < 0 ? frames : frames.slice(0, end)).findLast(isMadeByOthers);
}

const isPerExecutor = ({ holder }: Frame): boolean =>
  !!holder && TRAVEL in holder && (holder as Handle)[TRAVEL]().kind === 'perExecutor';

/** `advice` is the remedy for this kind of value. Nobody can follow it inside a package that was bundled. */
export function remedyAt(frame: Frame | undefined, advice: string | undefined): string {
  const sites = framesAround(frame).flatMap(({ holder }) => (holder instanceof Variable ? holder.site : []));
  const bundled = sites.map(bundledPackage).findLast(Boolean);
  if (bundled) return `It belongs to the package '${bundled}', which was bundled. Mark that ${markExternal(bundled)}`;
  const remedy = unbundledRemedyAt(frame, advice);
  if (!sites.some(isMinified) || remedy.includes(markExternal())) return remedy;
  return `${remedy} If it belongs to a package that was bundled, mark that ${markExternal()}`;
}

/** `advice` cannot be followed where the value is a part of what a package made. */
function unbundledRemedyAt(frame: Frame | undefined, advice: string | undefined): string {
  const outer = packageValueAround(frame);
  if (advice && !outer) return advice;
  const path = pathTo(outer ? outer.parent && { ...outer.parent, index: outer.parentIndex } : frame);
  const name = path ? `\`${path.split(INTO).at(-1)}\`` : 'it';
  const byImport = "export it from a module of its own and list that module in the option 'importOnExecutors'";
  if (framesAround(frame).some(isPerExecutor)) {
    return `The function given to perExecutor() has to make ${name}, not capture it: move the code that makes it into that function. Or ${byImport}.`;
  }
  return (
    `Each executor needs to make ${name} for itself. Make it in \`const own = perExecutor(() => …)\` and call ` +
    `\`own.get()\` in the function, or ${byImport}. If the function only needs some data from it, copy that into a variable first.`
  );
}
