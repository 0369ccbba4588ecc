// The benchmark jobs: the script that has each, its name there if that differs, the peers that can run it, and its answers
// by scale. Each answer comes from a peer; but for `tasks` and `cluster` from arithmetic, and at ten times for `sort` and `csv` from awk.

const PEERS_SCRIPT = 'peers/stagelet.mjs';
const ON_DATA = { script: PEERS_SCRIPT, peers: ['one-thread', 'spark', 'pyspark'] };
const TOTALS = { 1: '40000 3142804', 10: '40000 22979232' };
const JOINED = { 1: '477033724750', 10: '4776466385148' };

const besideOneThread = (script, ...names) => Object.fromEntries(names.map((name) => [name, { script, peers: ['one-thread'] }]));
const onCluster = (answer) => ({ script: 'more/cluster.mjs', peers: ['process'], answers: { 1: answer }, isOneSize: true });
const inSql = (name, answers) => ({ script: 'more/sql.mjs', name, peers: ['duckdb'], answers });

export const JOBS = {
  start: { script: PEERS_SCRIPT, peers: ['spark', 'pyspark', 'dask'], answers: { 1: '3' }, isOneSize: true },
  tasks: {
    script: PEERS_SCRIPT,
    peers: ['spark', 'dask'],
    answers: { 1: '12502500', 10: '1250025000' },
    tenfold: { script: 'more/jobs.mjs', name: 'tasks10' },
  },
  wordcount: { ...ON_DATA, peers: [...ON_DATA.peers, 'dask'], answers: { 1: '187675 1022814', 10: '187686 10223547' } },
  sort: { ...ON_DATA, answers: { 1: '2000000 aaaadiolpv zzzzvoywzp', 10: '20000000 aaaaaqnktp zzzzyzcwku' } },
  pagerank: { ...ON_DATA, answers: { 1: '4477.955', 10: '38174.213' } },
  kmeans: { ...ON_DATA, answers: { 1: '5889.523', 10: '5601.997' } },
  cpu: { script: 'more/jobs.mjs', peers: ['one-thread'], answers: { 1: '131485656', 10: '1314401835' } },

  csv: { script: 'more/jobs.mjs', peers: ['one-thread', 'duckdb'], answers: TOTALS },
  parquet: { script: 'more/tables.mjs', peers: ['duckdb'], answers: TOTALS },
  join: { script: 'more/jobs.mjs', peers: ['one-thread', 'duckdb'], answers: JOINED },
  convert: { script: 'more/tables.mjs', peers: ['duckdb'] },

  'sql-csv': inSql('csv', TOTALS),
  'sql-parquet': inSql('parquet', TOTALS),
  'sql-join': inSql('join', JOINED),
  'sql-convert': inSql('convert'),
  'sql-mixed': inSql('mixed', { 10: '40 19186747071' }),

  ...besideOneThread('more/shapes.mjs', 'instances', 'sets', 'objectkeys'),
  ...besideOneThread('more/joins.mjs', 'lookup', 'broadcast', 'hotkey'),
  // One thread does these as plain arithmetic, which gives the answer but no time worth comparing.
  ...Object.fromEntries(['wide', 'chain', 'loop'].map((name) => [name, { script: 'more/scale.mjs', peers: ['one-thread'], isAlone: true }])),

  cluster: onCluster('44999850000'),
  'cluster-tiny': onCluster('4498500'),
};
