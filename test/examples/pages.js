// Follows a page of the manual: saves each program under the name in its first line, and runs each `$ node` command.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { launch, project, ROOT } from '../support/index.js';

/** A page's programs, with their `text`, and its runs of them, with what they `printed`. `isWanted` picks sections. */
export function programsOf(page, isWanted = () => true) {
  const sections = readFileSync(join(ROOT, 'docs', page), 'utf8').split(/^## /m).filter(isWanted);
  return [...sections.join('').matchAll(/^```(js|console)\n([^]*?)^```/gm)].map(([, language, text]) => {
    const [, name, printed] = /^(?:\/\/|\$ node) (\S+)\n([^]*)/.exec(text);
    return language === 'js' ? { name, text } : { name, printed };
  });
}

/** A new project with the packages that the manual tells its reader to install. */
export function readersProject(files = {}) {
  const cwd = project(files);
  for (const name of ['fast-check', 'xstate']) symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
  return cwd;
}

/** Gives the names of the programs that ran. `meanwhile` holds, by file name, what the reader does while one runs. */
export async function follow(programs, meanwhile = {}) {
  const cwd = readersProject();
  const ran = [];
  for (const { name, text, printed } of programs) {
    if (text !== undefined) {
      writeFileSync(join(cwd, name), text);
      continue;
    }
    const program = launch(process.execPath, [name], { cwd });
    await meanwhile[name]?.(program);
    const { code, stdout, stderr } = await program.ended;
    const output = stderr.replace(/(?<=http:\/\/127\.0\.0\.1:)\S+/, '…') + stdout;
    expect({ code, output }).toEqual({ code: 0, output: printed });
    ran.push(name);
  }
  return ran;
}
