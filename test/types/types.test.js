import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';

test('types are inferred through a chain', async () => {
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  const { ended } = launch(process.execPath, [tsc, '--project', join(ROOT, 'test/types')]);
  expect(await ended).toMatchObject({ stdout: '', code: 0 });
}, 180_000);

test("the declarations that 'stagelet' reaches have no any", () => {
  const declarations = readdirSync(join(ROOT, 'dist')).filter((name) => name.endsWith('.d.ts'));
  const reached = new Set(['index.d.ts']);
  const found = [];
  for (const name of reached) {
    const text = readFileSync(join(ROOT, 'dist', name), 'utf8');
    for (const other of declarations) if (text.includes(`./${other.replace('.d.ts', '.js')}`)) reached.add(other);
    const visit = (node) => {
      if (node.kind === ts.SyntaxKind.AnyKeyword) found.push(`${name}: ${node.parent.getText()}`);
      ts.forEachChild(node, visit);
    };
    visit(ts.createSourceFile(name, text, ts.ScriptTarget.Latest, true));
  }
  expect(found).toEqual([]);
});
