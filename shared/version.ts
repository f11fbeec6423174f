import packageJson from '../package.json' with { type: 'json' };

/** The one place that has it is package.json. `npm run generate` copies it to the chart and the plain YAML. */
export const RELEASE_VERSION = packageJson.version;
