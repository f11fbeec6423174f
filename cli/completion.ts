// Shell completion. The scripts and their protocol are a library's, and we supply the names from the cluster.
import { type Command as CompletedCommand, script } from '@bomb.sh/tab';
import fromCommander from '@bomb.sh/tab/commander';
import { Command } from 'commander';
import * as z from 'zod';
import { parseArgs } from 'node:util';
import { NAME } from '../shared/api/names.ts';
import { objectName } from '../shared/api/policy/labels.ts';
import { request } from '../shared/kube/requests.ts';
import { NAMESPACES, NODES, POLICIES } from '../shared/kube/resources.ts';
import { openSession } from './cluster/session.ts';

/** A shell that waits longer than this for a suggestion seems to hang. */
const TIMEOUT_MS = 2000;
const TAKES_FILES = ['-f', '--filename', '--state', '--kubeconfig', '--tls-cert-file', '--tls-key-file'];
/** The protocol's way to leave the suggestions to the shell, which then offers files. */
const OFFER_FILES = ':0\n';

export function printScript(shell: string): void {
  script(shell, NAME, NAME);
  if (shell === 'bash') process.stdout.write(`complete -o default -F __${NAME}_complete ${NAME}\n`);
}

/** `words` are the command line so far. The last is the one to complete, and may be empty. */
export async function suggest(words: string[], root: Command): Promise<void> {
  const [name, previous = '', current = ''] = [words[0], words.at(-2), words.at(-1)];
  const isFlag = current.startsWith('-');
  if (!isFlag && (TAKES_FILES.includes(previous) || (name === 'import' && words.length > 1)))
    return void process.stdout.write(OFFER_FILES);

  // The library adds commands of its own to the program that it is given.
  const shown = root
    .createHelp()
    .visibleCommands(root)
    .filter((command) => command.name() !== 'help');
  const completion = fromCommander(shown.reduce((copy, command) => copy.addCommand(command), new Command(NAME)));
  completion.commands.delete('complete');
  const command = completion.commands.get(name ?? '');
  const [kind, slot] = (command && !isFlag && words.length > 1 && nameWanted(command, previous)) || [];
  if (kind && slot) {
    const names = await namesOf(kind.path(), words).catch(() => []);
    slot.handler = (offer: (value: string, description: string) => void) => names.forEach((one) => offer(one, ''));
  }
  completion.parse(words);
}

/** The kind of object whose name comes after that word, and the flag or argument that takes it. */
function nameWanted({ options, arguments: positional }: CompletedCommand, previous: string) {
  if (previous === '--node') return [NODES, options.get('node')] as const;
  if (previous === '-n' || previous === '--namespace') return [NAMESPACES, options.get('namespace')] as const;
  const takesValue = previous.startsWith('-') && previous !== '-y' && !options.get(previous.slice(2))?.isBoolean;
  if (takesValue) return undefined;
  return positional.has('node')
    ? ([NODES, positional.get('node')] as const)
    : ([POLICIES, positional.get('policy')] as const);
}

const listed = z.object({ items: z.array(z.object({ metadata: z.object({ name: objectName }) })) });

async function namesOf(path: string, words: string[]): Promise<string[]> {
  const options = { kubeconfig: { type: 'string' }, context: { type: 'string' } } as const;
  const { kubeconfig, context } = parseArgs({ args: words, options, strict: false }).values;
  const given = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  const { client } = openSession({ kubeconfig: given(kubeconfig), context: given(context) });
  const accept = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
  const answer = await request(client, {
    path,
    accept,
    query: { resourceVersion: '0' },
    timeoutMs: TIMEOUT_MS,
    isRetriedByCaller: true,
  });
  return listed.parse(answer).items.map(({ metadata }) => metadata.name);
}
