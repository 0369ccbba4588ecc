// Stryker's plug-ins: what it is not to mutate, and how it runs the tests.
import { declareValuePlugin, declareFactoryPlugin, PluginKind } from '@stryker-mutator/api/plugin';
import { Runner } from './runner.js';

/** Descriptions and the `types` of `setup()` are for readers and for the compiler. */
const notBehaviour = {
  shouldIgnore: (path) => (path.isObjectProperty() && ['description', 'types'].includes(path.node.key.name) ? 'It is not behaviour.' : undefined),
};

export const strykerPlugins = [
  declareValuePlugin(PluginKind.Ignore, 'notBehaviour', notBehaviour),
  declareFactoryPlugin(PluginKind.TestRunner, 'machines', () => new Runner()),
];
