// Widely used packages, each used as its README does. A case is the text of a small program:
//   imports   its import lines
//   settings  statements that give the package settings
//   values    what it makes at module level, by name
//   use       the function passed to map(), over `input`
//   record    functions that `make` one of the package's values from an input, and `read` it after a shuffle
//   logs      whether it prints a line for each record
// `expects` says what stagelet answers before any remedy is followed, if that is not simply the driver's answer.

const PEOPLE = [{ id: 'a1', email: 'ann@example.com', age: '31' }, { id: 7, email: 'nobody', age: -1 }];
const DAYS = ['2020-04-03T10:20:30Z', '2021-12-31T23:59:59Z'];
const AMOUNTS = ['0.1', '12345678901234567890.123456789'];
const NAMES = [{ name: 'Ann & Bo', items: [1, 2] }, { name: '<Cy>', items: [] }];
const MARKDOWN = ['# Title\n\n*one*\ntwo https://example.com', '| a |\n| - |\n| 1 |\n\n<b>"quoted"</b>'];
const PATHS = ['/one', '/two'];

const zodCase = (name) => ({
  imports: `import { z } from '${name}';`,
  values: {
    Row: `z.object({
      id: z.string().min(2).describe('the key'),
      email: z.string().email(),
      age: z.coerce.number().int().refine((age) => age >= 0, 'too young'),
      tags: z.array(z.enum(['a', 'b'])).default([]),
      home: z.object({ city: z.string().transform((city) => city.trim()) }).optional(),
      kind: z.discriminatedUnion('is', [z.object({ is: z.literal('x') }), z.object({ is: z.literal('y') })]).nullish(),
    })`,
  },
  input: PEOPLE,
  use: `(row) => {
    const { data, error } = Row.safeParse(row);
    return [data, error?.issues, error instanceof z.ZodError, Row.shape.id.description, Row.partial().safeParse({}).success];
  }`,
});

export const CASES = {
  // Validators
  zod: zodCase('zod'),
  zod3: zodCase('zod3'),
  ajv: {
    imports: `import Ajv from 'ajv';`,
    values: {
      validate: `new Ajv({ allErrors: true }).compile({
        type: 'object', required: ['id'], properties: { id: { type: 'string', minLength: 2 }, email: { type: 'string', pattern: '@' } },
      })`,
    },
    input: PEOPLE,
    use: `(row) => [validate(row), validate.errors]`,
  },
  joi: {
    imports: `import Joi from 'joi';`,
    values: { schema: `Joi.object({ id: Joi.string().alphanum().required(), email: Joi.string().email(), age: Joi.number().min(0) })` },
    input: PEOPLE,
    use: `(row) => { const { value, error } = schema.validate(row, { abortEarly: false }); return [value, error?.message]; }`,
  },
  yup: {
    imports: `import { number, object, string } from 'yup';`,
    values: { schema: `object({ id: string().required(), email: string().email(), age: number().positive().integer() })` },
    input: PEOPLE,
    use: `(row) => schema.validate(row, { abortEarly: false }).catch((error) => error.errors)`,
  },
  validator: {
    imports: `import validator from 'validator';`,
    input: PEOPLE,
    use: `({ email }) => [validator.isEmail(email), validator.normalizeEmail(email)]`,
  },

  // Dates
  dayjs: {
    imports: `import dayjs from 'dayjs'; import customParseFormat from 'dayjs/plugin/customParseFormat.js';`,
    settings: `dayjs.extend(customParseFormat);`,
    values: { start: `dayjs('2020-01-01')` },
    input: ['03/04/2020', '25/12/2021'],
    use: `(text) => [dayjs(text, 'DD/MM/YYYY').format('D MMMM'), dayjs(text, 'DD/MM/YYYY').diff(start, 'day')]`,
    record: { make: `(text) => dayjs(text, 'DD/MM/YYYY')`, read: `(day) => [dayjs.isDayjs(day), day.add(1, 'month').format('YYYY-MM-DD')]` },
    expects: 'warning',
  },
  'date-fns': {
    imports: `import { addDays, format, setDefaultOptions } from 'date-fns'; import { de } from 'date-fns/locale';`,
    settings: `setDefaultOptions({ locale: de });`,
    input: DAYS,
    use: `(text) => [format(addDays(text, 1), 'PPPP'), format(text, 'MMMM', { locale: de })]`,
    expects: 'warning',
  },
  luxon: {
    imports: `import { DateTime, Duration, Settings } from 'luxon';`,
    settings: `Settings.defaultZone = 'Asia/Tokyo';`,
    values: { week: `Duration.fromObject({ days: 7 })` },
    input: DAYS,
    use: `(text) => DateTime.fromISO(text).plus(week).toLocaleString(DateTime.DATETIME_FULL)`,
    record: { make: `(text) => DateTime.fromISO(text, { zone: 'Europe/Paris' })`, read: `(time) => time.plus({ months: 6 }).toISO()` },
    expects: 'warning',
  },
  moment: {
    imports: `import moment from 'moment';`,
    values: { start: `moment.utc('2020-01-01')` },
    input: DAYS,
    use: `(text) => [moment.utc(text).from(start), start.format('Do MMMM')]`,
    record: { make: `(text) => moment.utc(text)`, read: `(time) => [moment.isMoment(time), time.clone().add(1, 'day').format('dddd Do')]` },
  },

  // Decimals
  'decimal.js': {
    imports: `import Decimal from 'decimal.js';`,
    values: { rate: `new Decimal('1.19')`, Precise: `Decimal.clone({ precision: 50 })` },
    input: AMOUNTS,
    use: `(text) => [rate.times(text).toString(), new Precise(text).div(7).toString(), new Precise(text).pow(0.5).toString()]`,
    record: {
      make: `(text) => ({ usual: new Decimal(text), precise: new Precise(text) })`,
      read: `({ usual, precise }) => [usual instanceof Decimal, usual.div(3).toString(), precise.div(3).toString()]`,
    },
  },
  'big.js': {
    imports: `import Big from 'big.js';`,
    settings: `Big.DP = 4;`,
    input: AMOUNTS,
    use: `(text) => new Big(text).div(3).toString()`,
    record: { make: `(text) => new Big(text)`, read: `(amount) => amount.div(7).toFixed()` },
    expects: 'warning',
  },
  'bignumber.js': {
    imports: `import BigNumber from 'bignumber.js';`,
    settings: `BigNumber.config({ DECIMAL_PLACES: 5 });`,
    input: AMOUNTS,
    use: `(text) => new BigNumber(text).div(3).toFormat()`,
    record: { make: `(text) => new BigNumber(text)`, read: `(amount) => [BigNumber.isBigNumber(amount), amount.sqrt().toString()]` },
    expects: 'warning',
  },

  // Parsers
  'js-yaml': {
    imports: `import * as yaml from 'js-yaml';`,
    values: { options: `{ schema: yaml.CORE_SCHEMA }` },
    input: ['a: [1, yes, 0x10]\nb: ~', '- 2020-01-01\n- &x {k: v}\n- *x'],
    use: `(text) => [yaml.load(text, options), yaml.dump(yaml.load(text))]`,
  },
  yaml: {
    imports: `import YAML from 'yaml';`,
    values: { defaults: `YAML.parseDocument('# kept\\nretries: 3')` },
    input: ['a: [1, 2] # note', 'b: {c: d}'],
    use: `(text) => { const merged = defaults.clone(); merged.set('more', YAML.parse(text)); return String(merged); }`,
    record: { make: `(text) => YAML.parseDocument(text)`, read: `(document) => [String(document), document.toJS()]` },
  },
  papaparse: {
    imports: `import Papa from 'papaparse';`,
    input: ['a,b\n1,"x,y"', 'a;b\n2;true'],
    use: `(text) => Papa.parse(text, { header: true, dynamicTyping: true }).data`,
  },
  'csv-parse': {
    imports: `import { parse } from 'csv-parse/sync';`,
    input: ['a,b\n1,"x,y"', 'a,b\n\n2,3'],
    use: `(text) => parse(text, { columns: true, skip_empty_lines: true })`,
  },
  cheerio: {
    imports: `import * as cheerio from 'cheerio';`,
    values: { $: `cheerio.load('<ul><li class="a">Apple</li><li class="b">Pear</li></ul>')` },
    input: ['a', 'b'],
    use: `(name) => [$('li.' + name).text(), $.html(), cheerio.load('<p>' + name)('p').html()]`,
  },
  marked: {
    imports: `import { marked } from 'marked';`,
    settings: `marked.use({ breaks: true });`,
    input: MARKDOWN,
    use: `(text) => marked.parse(text)`,
    expects: 'warning',
  },
  'markdown-it': {
    imports: `import markdownit from 'markdown-it';`,
    values: { md: `markdownit({ html: true, linkify: true, typographer: true })` },
    input: MARKDOWN,
    use: `(text) => md.render(text)`,
    record: { make: `(text) => md.parse(text, {})`, read: `(tokens) => md.renderer.render(tokens, md.options, {})` },
  },
  'fast-xml-parser': {
    imports: `import { XMLBuilder, XMLParser } from 'fast-xml-parser';`,
    values: { parser: `new XMLParser({ ignoreAttributes: false })`, builder: `new XMLBuilder({ ignoreAttributes: false })` },
    input: ['<a n="1"><b>2</b><b>x &amp; y</b></a>', '<c/>'],
    use: `(text) => [parser.parse(text), builder.build(parser.parse(text))]`,
  },
  semver: {
    imports: `import semver from 'semver';`,
    values: { range: `new semver.Range('^1.2 || *')`, floor: `semver.parse('1.5.0')` },
    input: ['1.2.3', '2.0.0-beta.1'],
    use: `(text) => [range.test(text), semver.gt(text, floor)]`,
    record: { make: `(text) => semver.parse(text)`, read: `(version) => [version.compare(floor), semver.inc(version, 'minor')]` },
  },
  qs: {
    imports: `import qs from 'qs';`,
    input: ['a[b]=1&c[]=2&c[]=3', 'x=%20'],
    use: `(text) => qs.stringify(qs.parse(text), { format: qs.formats.RFC1738 })`,
  },

  // Templates
  handlebars: {
    imports: `import Handlebars from 'handlebars';`,
    settings: `Handlebars.registerHelper('loud', (text) => text.toUpperCase());`,
    values: { template: `Handlebars.compile('{{loud name}}:{{#each items}} {{this}}{{else}} none{{/each}}')` },
    input: NAMES,
    use: `(view) => template(view)`,
    expects: 'warning',
  },
  ejs: {
    imports: `import ejs from 'ejs';`,
    values: { template: `ejs.compile('<%= name %>: <%- items.join() %>')` },
    input: NAMES,
    use: `(view) => [template(view), ejs.render('<%= name %>', view)]`,
  },
  mustache: {
    imports: `import Mustache from 'mustache';`,
    settings: `Mustache.escape = (text) => text;`,
    input: NAMES,
    use: `(view) => Mustache.render('{{name}}:{{#items}} {{.}}{{/items}}', view)`,
    expects: 'warning',
  },

  // HTTP clients
  axios: {
    imports: `import axios from 'axios';`,
    values: { client: `axios.create({ baseURL: process.env.HTTP_URL, headers: { 'x-caller': 'test' }, proxy: false })` },
    input: PATHS,
    use: `async (path) => (await client.get(path)).data`,
  },
  undici: {
    imports: `import { Pool } from 'undici';`,
    values: { pool: `new Pool(process.env.HTTP_URL)` },
    input: PATHS,
    use: `async (path) => (await pool.request({ path, method: 'GET' })).body.json()`,
    expects: 'refusal',
  },
  'node-fetch': {
    imports: `import fetch, { Headers } from 'node-fetch';`,
    values: { headers: `new Headers({ 'x-caller': 'test' })` },
    input: PATHS,
    use: `async (path) => (await fetch(process.env.HTTP_URL + path, { headers })).json()`,
    expects: 'refusal',
  },

  // Loggers
  pino: {
    imports: `import pino from 'pino';`,
    values: { logger: `pino({ level: 'warn' }).child({ part: 'job' })` },
    input: [1, 2],
    use: `(n) => (logger.warn({ n }, 'seen'), [logger.level, logger.bindings()])`,
    logs: true,
    expects: 'refusal',
  },
  winston: {
    imports: `import winston from 'winston';`,
    values: { logger: `winston.createLogger({ level: 'warn', format: winston.format.json(), transports: [new winston.transports.Console()] })` },
    input: [1, 2],
    use: `(n) => (logger.warn('seen', { n }), logger.isInfoEnabled())`,
    logs: true,
    expects: 'refusal',
  },
  debug: {
    imports: `import createDebug from 'debug';`,
    values: { log: `createDebug('job:rows')` },
    input: [1, 2],
    use: `(n) => (log('seen %d', n), [log.enabled, log.extend('more').namespace])`,
  },

  // Caches
  'lru-cache': {
    imports: `import { LRUCache } from 'lru-cache';`,
    values: { cache: `new LRUCache({ max: 2 })` },
    input: [1, 2],
    use: `(n) => cache.set(n, n * n).get(n)`,
    expects: 'refusal',
  },

  // Database drivers
  pg: {
    imports: `import pg from 'pg';`,
    values: { pool: `new pg.Pool({ connectionString: process.env.POSTGRES_URL })` },
    input: [1, 2],
    use: `async (n) => (await pool.query('select $1::int * 2 as twice', [n])).rows`,
    expects: 'refusal',
  },
  ioredis: {
    imports: `import Redis from 'ioredis';`,
    values: { redis: `new Redis(process.env.REDIS_URL)` },
    input: ['a', 'b'],
    use: `async (key) => (await redis.set(key, key + key), redis.get(key))`,
    expects: 'refusal',
  },

  // Utilities
  lodash: {
    imports: `import _ from 'lodash';`,
    values: {
      slug: `_.memoize(_.flow(_.deburr, _.kebabCase))`,
      greet: `_.template('Hello <%- name %>')`,
      pad: `_.partial(_.padStart, _, 12, '.')`,
    },
    input: NAMES,
    use: `(view) => [slug(view.name), greet(view), pad(view.name), _.chunk(view.items, 1)]`,
  },
  uuid: {
    imports: `import { v5, validate } from 'uuid';`,
    input: ['a', 'b'],
    use: `(name) => [v5(name, v5.URL), validate(name)]`,
  },
  chalk: {
    imports: `import { Chalk } from 'chalk';`,
    values: { alarm: `new Chalk({ level: 1 }).bold.red` },
    input: ['a', 'b'],
    use: `(text) => [alarm(text), alarm.underline(text)]`,
  },
  minimatch: {
    imports: `import { Minimatch, minimatch } from 'minimatch';`,
    values: { sources: `new Minimatch('src/**/*.{js,ts}')`, isTest: `minimatch.filter('*.test.js', { matchBase: true })` },
    input: ['src/a/b/c.test.js', 'docs/a.md'],
    use: `(path) => [sources.match(path), isTest(path)]`,
    expects: 'refusal',
  },
  immutable: {
    imports: `import { List, Map, Record } from 'immutable';`,
    values: { rates: `Map({ a: 1, b: List([2]) })`, Point: `Record({ x: 0, y: 0 })` },
    input: ['a', 'b'],
    use: `(key) => [rates.set('c', 3).delete(key).toJS(), Point({ x: key }).toJS()]`,
    record: { make: `(key) => rates.set(key, List([key]))`, read: `(map) => [map.equals(rates), map.toJS()]` },
  },
};
