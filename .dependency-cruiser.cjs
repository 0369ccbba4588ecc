/** The folders of src, lowest first. Each may import only from those before it. */
const LAYERS = [
  'ports', 'check', 'glue', 'runner', 'serializer', 'closure', 'codec', 'io', 'sql', 'plan', 'actors', 'protocol', 'durable', 'pipeline', 'storage', 'shuffle', 'executor',
  'backends', 'cluster', 'scheduler', 'output', 'rdd', 'ui', 'context', 'testing', 'cli',
];

const PORTABLE = '^src/(machines\\.ts|runner/|glue/|check/checks\\.ts)';

module.exports = {
  forbidden: [
    ...LAYERS.slice(0, -1).map((layer, index) => ({
      name: `${layer}-imports-downwards`,
      severity: 'error',
      from: { path: `^src/${layer}/` },
      to: { path: `^src/(${LAYERS.slice(index + 1).join('|')})/` },
    })),
    {
      name: 'machines-stand-alone',
      comment: 'No I/O, no Node imports, nothing from src.',
      severity: 'error',
      from: { path: '^machines/' },
      to: { pathNot: '^machines/|node_modules/xstate/' },
    },
    {
      name: 'runs-in-a-browser',
      comment: 'All that stagelet/machines reaches is these files and xstate, so nothing of Node.',
      severity: 'error',
      from: { path: PORTABLE },
      to: { pathNot: `${PORTABLE}|^machines/|node_modules/xstate/` },
    },
    {
      name: 'engine-uses-ports',
      comment: 'Time, chance, messages and disk come through the ports, so that the simulator can replace them.',
      severity: 'error',
      from: { path: '^src/(glue|actors|protocol|durable|pipeline|storage|shuffle|executor|scheduler|output|rdd)/', pathNot: '^src/executor/operators/command\\.ts$' },
      to: { path: '^(node:)?(fs|timers|net|child_process|worker_threads|crypto)|node_modules/nanoid/' },
    },
    {
      name: 'cluster-uses-ports',
      comment: 'The server, the clock, ids, files and processes come through ports, so that the simulator can run the cluster.',
      severity: 'error',
      from: { path: '^src/cluster/', pathNot: '^src/cluster/(node/|access\\.ts$)' },
      to: { path: '^(node:)?(fs|timers|net|child_process|worker_threads|crypto|perf_hooks)|node_modules/(nanoid|@nats-io)/|^src/(backends/|ports/node|cluster/node/)' },
    },
    {
      name: 's3-logic-uses-requests',
      comment: 'Listing, reading and uploading know only `S3Requests`, so that the simulator can run them.',
      severity: 'error',
      from: { path: '^src/ports/s3/', pathNot: '^src/ports/s3/(index|client|sdk)\\.ts$' },
      to: { path: 'node_modules/@aws-sdk/|^src/ports/s3/(client|sdk)\\.ts$' },
    },
    {
      name: 'only-sql-knows-duckdb',
      severity: 'error',
      from: { pathNot: '^src/sql/' },
      to: { path: 'node_modules/@duckdb/' },
    },
    {
      name: 'no-cycles',
      severity: 'error',
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ['dynamic-import'] } },
    },
    { name: 'no-unresolved', severity: 'error', from: {}, to: { couldNotResolve: true, dependencyTypesNot: ['type-only'] } },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default'] },
  },
};
