// Each command is imported only when it runs, so that --help needs no more than commander.
import { basename } from 'node:path';
import { Argument, Command } from 'commander';
import packageJson from '../package.json' with { type: 'json' };
import { addCommands } from './commands.ts';
import { addServerCommands } from './servers/commands.ts';

export function program(executable: string): Command {
  const root = new Command(basename(executable).startsWith('kubectl-') ? 'kubectl taintkeeper' : 'taintkeeper')
    .description(packageJson.description)
    .version(packageJson.version)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  addCommands(root);
  addServerCommands(root);
  addCompletion(root);
  return root;
}

/** kubectl takes its own flags before the command too. */
export function withCommandFirst(args: readonly string[]): string[] {
  let start = 0;
  while (/^(--(kubeconfig|context|as|as-group|namespace|output)(=|$)|-[no])/.test(args[start] ?? '')) {
    start += /^(--[\w-]+|-\w)$/.test(args[start] ?? '') ? 2 : 1;
  }
  return [...args.slice(start, start + 1), ...args.slice(0, start), ...args.slice(start + 1)];
}

function addCompletion(root: Command): void {
  root
    .command('completion')
    .description('print a script that completes commands, flags and names')
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .addHelpText(
      'after',
      '\nExamples:\n  source <(taintkeeper completion bash)\n  taintkeeper completion fish | source',
    )
    .action(async (shell: string) => (await import('./completion.ts')).printScript(shell));
  root
    .command('complete [words...]', { hidden: true })
    .action(async (words: string[]) => (await import('./completion.ts')).suggest(words, root));
}
