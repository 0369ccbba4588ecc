// The input of examples/nightly.mjs for 31 days. As a command, it runs that example in a folder, before and after the last day.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';

export function addDays(root, first, last) {
  mkdirSync(join(root, 'visits'), { recursive: true });
  writeFileSync(join(root, 'customers.csv'), 'id,country\n0,Peru\n1,Kenya\n2,Peru\n');
  for (let day = first; day <= last; day++) {
    const visits = Array.from({ length: 10 + day }, (_, n) => JSON.stringify({
      time: new Date(Date.UTC(2025, 0, day, 0, n)), customer: (n * day) % 4, url: `https://example.com/${n % 3 ? 'docs' : 'checkout'}`,
    }));
    writeFileSync(join(root, `visits/${day}.jsonl.gz`), gzipSync(visits.join('\n')));
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [first, last] of [[1, 30], [31, 31]]) {
    addDays(process.argv[2], first, last);
    execFileSync(process.execPath, [fileURLToPath(new URL('../../examples/nightly.mjs', import.meta.url)), process.argv[2]]);
  }
}
