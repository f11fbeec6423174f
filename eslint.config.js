import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const SOURCE = ['certs', 'cli', 'reconciler', 'shared', 'webhook'].map((folder) => `${folder}/**/*.ts`);

const folders = (...names) => ({
  regex: `^(\\.\\./)+(${names.join('|')})/`,
  message: 'Imports point one way: cli, then webhook or reconciler, then certs, then shared.',
});
const TOOLING = ['test', 'scripts', 'bench'];
const ABOVE_SHARED = ['cli', 'webhook', 'reconciler', 'certs', ...TOOLING];
const imports = (files, ...patterns) => ({
  files: [files],
  rules: { 'no-restricted-imports': ['error', { patterns }] },
});

/** Refuses every import but zod, leven, node:util, and the relative paths that the pattern allows. */
const onlyPure = (paths) => ({
  regex: `^(?!zod(/v4/core)?$|leven$|node:util$|(\\./|(\\.\\./)+)(${paths})$)`,
  message: 'Decisions and schemas do no I/O.',
});
const DECISIONS = '(?!kube/)\\w+/(filters/)?[\\w-]+|api/[\\w/-]+';
const FILE = '(?!time\\.|errors\\.)[\\w-]+';

const MESSAGE = (path) => `:matches([${path}.name='message'], [${path}.property.name='message'])`;
const WORDING = {
  selector: [
    `CallExpression[callee.property.name=/^(includes|startsWith|endsWith|match|matchAll|search)$/]${MESSAGE('callee.object')}`,
    `CallExpression[callee.property.name=/^(test|exec)$/]${MESSAGE('arguments.0')}`,
    `BinaryExpression[operator=/==$/][right.type='Literal']${MESSAGE('left')}`,
  ].join(),
  message: "Learn what happened from a type, a reason or a status, and not from a message's wording.",
};

export default defineConfig(
  { ignores: ['dist/', '.cache/', '.tap/'] },
  js.configs.recommended,
  { files: ['*.cjs'], languageOptions: { sourceType: 'commonjs', globals: { module: 'writable' } } },
  tseslint.configs.recommended,
  {
    files: SOURCE,
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      complexity: ['error', 20],
      'max-depth': ['error', 3],
      'max-lines': ['error', 300],
      'no-console': 'error',
      'no-restricted-syntax': ['error', WORDING],
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/no-meaningless-void-operator': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    // The client's deadlines and the server's drain belong to real sockets, so they keep real time.
    files: ['{reconciler,webhook,shared/kube}/**/*.ts'],
    ignores: ['shared/kube/client.ts', 'webhook/server.ts'],
    rules: {
      'no-restricted-globals': ['error', 'performance', 'setTimeout', 'setInterval'],
      'no-restricted-properties': ['error', { object: 'Date', property: 'now' }],
    },
  },
  imports('cli/**', folders(...TOOLING)),
  imports('webhook/**', folders('cli', 'reconciler', ...TOOLING)),
  imports('reconciler/**', folders('cli', 'webhook', ...TOOLING)),
  imports('certs/**', folders('cli', 'webhook', 'reconciler', ...TOOLING)),
  imports('shared/**', folders(...ABOVE_SHARED)),
  imports('shared/api/**', onlyPure(`(policy/)?${FILE}\\.ts`)),
  imports('shared/decide/**', onlyPure(`(${DECISIONS}|${FILE})\\.ts`)),
  {
    files: ['shared/{api,decide}/**'],
    rules: {
      'no-restricted-globals': ['error', 'process', 'fetch', 'performance', 'setTimeout', 'setInterval'],
      'no-restricted-syntax': [
        'error',
        WORDING,
        { selector: 'ImportExpression', message: onlyPure('').message },
        {
          selector: "Identifier[name='Date']:not(MemberExpression[property.name='parse'] > .object)",
          message: 'Decisions are told the time.',
        },
      ],
    },
  },
  // These two turn what Kubernetes says only in a sentence into types.
  { files: ['shared/kube/api-error.ts', 'shared/api/scheduler-verdict.ts'], rules: { 'no-restricted-syntax': 'off' } },
);
