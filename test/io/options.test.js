import { expect, test } from 'vitest';
import { checkSinkOptions, checkSourceOptions } from '../../src/io/index.ts';

test.each([
  ['text', 'header', true],
  ['text', 'partitions', 0],
  ['text', 'encoding', 'klingon'],
  ['jsonLines', 'onBadRecord', 'ignore'],
  ['csv', 'delimiter', ', '],
  ['csv', 'columns', ['a', 'a']],
  ['parquet', 'columns', []],
])('the %s source refuses %s: %j', (name, option, value) => {
  expect(() => checkSourceOptions(name, { [option]: value })).toThrow(`'${option}'`);
});

test.each([
  ['text', 'gzip', 'yes'],
  ['csv', 'delimiter', '"'],
  ['parquet', 'schema', { a: ['integer'] }],
  ['parquet', 'schema', { a: {} }],
])('the %s sink refuses %s: %j', (name, option, value) => {
  expect(() => checkSinkOptions(name, { [option]: value })).toThrow(`'${option}'`);
});

test('good options pass', () => {
  expect(() => checkSourceOptions('csv', { delimiter: '\t', encoding: 'UTF-16', onBadRecord() {} })).not.toThrow();
  expect(() => checkSinkOptions('parquet', { schema: { a: [{ b: 'date' }] }, gzip: undefined })).not.toThrow();
});
