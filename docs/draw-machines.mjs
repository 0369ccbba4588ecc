// Redraws the statecharts in the README and machines.md from the machines' definitions. Usage: npm run draw
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import * as machines from 'stagelet/machines';

export const PAGES = ['../README.md', 'machines.md'].map((path) => fileURLToPath(new URL(path, import.meta.url)));

const nameOf = (state) => state.path.join('_') || 'any';
const typeOf = (implementation) => implementation.type ?? implementation;
const statesIn = (state) => Object.values(state.states).flatMap((child) => [child, ...statesIn(child)]);
const transitionsOf = (state) => [...[...state.transitions.values()].flat(), ...(state.always ?? [])];

function labelOf({ eventType, guard, actions }) {
  const condition = guard && `[${typeOf(guard)}${guard.params ? ` ${guard.params}` : ''}]`;
  return [eventType, condition, actions.length > 0 && `/ ${actions.map(typeOf).join(', ')}`].filter(Boolean).join(' ');
}

function nest(parent, indent) {
  const lines = [`[*] --> ${nameOf(parent.initial.target[0])}`];
  for (const state of Object.values(parent.states)) {
    if (nameOf(state) !== state.key) lines.push(`state "${state.key}" as ${nameOf(state)}`);
    if (state.type === 'compound') lines.push(`state ${nameOf(state)} {`, ...nest(state, '  '), '}');
    if (state.type === 'parallel') {
      const regions = Object.values(state.states).map((region) => [`  state "${region.key}" as ${nameOf(region)}`, `  state ${nameOf(region)} {`, ...nest(region, '    '), '  }']);
      lines.push(`state ${nameOf(state)} {`, ...regions.flatMap((region, index) => (index > 0 ? ['  --', ...region] : region)), '}');
    }
    if (state.type === 'final') lines.push(`${nameOf(state)} --> [*]`);
  }
  return lines.map((line) => indent + line);
}

function draw({ root }, chartOnly) {
  const transitions = [root, ...statesIn(root)].flatMap(transitionsOf);
  const arrows = transitions.filter(({ target }) => target).map((transition) => {
    const label = labelOf(transition);
    return `  ${nameOf(transition.source)} --> ${nameOf(transition.target[0])}${label && `: ${label}`}`;
  });
  const rows = [root, ...statesIn(root)].flatMap((state) => {
    const staying = transitionsOf(state).filter(({ target }) => !target).map(labelOf);
    const entry = state.entry.length > 0 ? [`on entry / ${state.entry.map(typeOf).join(', ')}`] : [];
    const cell = [...entry, ...staying].map((label) => `\`${label}\``).join('; ');
    return cell ? [`| ${state === root ? 'any' : `\`${state.path.join('.')}\``} | ${cell} |`] : [];
  });
  const anyState = transitionsOf(root).some(({ target }) => target) ? ['  state "any state" as any'] : [];
  const chart = ['```mermaid', 'stateDiagram-v2', ...nest(root, '  '), ...anyState, ...arrows, '```'];
  if (chartOnly) return chart.join('\n');
  return [...chart, '', '| state | without leaving it |', '| --- | --- |', ...rows].join('\n');
}

/** The page, with each `<!-- name -->` … `<!-- end -->` section drawn afresh. `<!-- name chart -->` leaves out the table. */
export function redrawn(page) {
  return page.replace(
    /(<!-- (\w+Machine)( chart)? -->)[^]*?<!-- end -->/g,
    (_, start, name, chartOnly) => `${start}\n\n${draw(machines[name], chartOnly)}\n\n<!-- end -->`,
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const path of PAGES) writeFileSync(path, redrawn(readFileSync(path, 'utf8')));
}
