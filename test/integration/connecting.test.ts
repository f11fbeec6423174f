// Kubeconfigs that kubectl accepts, and shell completion, against a real API server.
import { once } from 'node:events';
import { chmodSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import t from 'tap';
import { commandsFor, folderWith, taintkeeper } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { run } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { BIN, install, launch } from '../support/servers.ts';
import { clusterFor } from '../support/setup.ts';
import { findExtra, findTool } from '../support/tools.ts';

const cluster = await clusterFor(t, { controllers: false });
const { plane } = cluster;
const cli = commandsFor(cluster);
await install(cluster);
await cluster.addNode('node-1');
await cluster.api.create(o.policy('payments'));

const API = 'client.authentication.k8s.io/v1';
const printing = (token) => `echo '${JSON.stringify({ apiVersion: API, kind: 'ExecCredential', status: { token } })}'`;

/** A kubeconfig in a folder of its own. `script` becomes its credential plugin, which it names by a relative path. */
function kubeconfigWith({ server, user = { token: plane.token }, script, exec, more = [], respell = (text) => text }) {
  const folder = folderWith({ 'ca.crt': plane.ca, token: `${plane.token}\n`, plugin: `#!/bin/sh\n${script}\n` });
  chmodSync(join(folder, 'plugin'), 0o755);
  const plugin = { exec: { apiVersion: API, command: './plugin', interactiveMode: 'IfAvailable', ...exec } };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: server ?? { server: plane.server, 'certificate-authority': 'ca.crt' } }],
    users: [{ name: 'u', user: script ? plugin : user }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }, ...more],
  };
  writeFileSync(join(folder, 'config'), respell(JSON.stringify(config)));
  return join(folder, 'config');
}
const check = (kubeconfig, env, flags = []) => taintkeeper([...flags, 'check', 'node-1'], { kubeconfig, env });

await t.test('an OIDC token that has expired is not sent, and the error says what to do', async (t) => {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const withToken = (token) => {
    const config = { 'id-token': token, 'client-id': 'a', 'refresh-token': 'b', 'idp-issuer-url': plane.server };
    return check(kubeconfigWith({ user: { 'auth-provider': { name: 'oidc', config } } }));
  };
  const expiring = (seconds) => `${part({ alg: 'none' })}.${part({ exp: Date.now() / 1000 + seconds })}.x`;
  t.match(await withToken(expiring(-60)), {
    code: 1,
    stderr: /^taintkeeper: the OIDC token of user u has expired; run "kubectl version"/,
  });
  for (const token of [undefined, 'a.b.c'])
    t.match(await withToken(token), { code: 1, stderr: /missing or cannot be read/ });
  t.match(await withToken(expiring(3600)), { stderr: /does not accept your credentials/ }, 'a current one is sent');
});

/** Reaches the API server for any name, and lists what it was asked for. */
async function startTunnel(t) {
  const asked = [];
  const server = createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    const upstream = connect(new URL(plane.server).port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const end of [socket, upstream]) end.on('error', () => undefined).unref();
    socket.pipe(upstream).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  return { asked, url: `http://127.0.0.1:${server.address().port}` };
}

await t.test('what works for kubectl works here', async (t) => {
  const tunnel = await startTunnel(t);
  const far = { server: 'https://api.invalid:6443', 'tls-server-name': '127.0.0.1', 'certificate-authority': 'ca.crt' };
  const system = { SSL_CERT_FILE: join(folderWith({ ca: plane.ca }), 'ca') };
  for (const [what, [form, env]] of Object.entries({
    'a token file': [{ user: { tokenFile: 'token' } }],
    'a token, and a token file that is gone': [{ user: { token: plane.token, tokenFile: 'gone' } }],
    'a second document': [{ respell: (text) => `${text}\n---\n` }],
    'a repeated key': [{ respell: (text) => text.replace('{', '{"kind":"Config",') }],
    'yes for true': [
      {
        server: { server: plane.server, 'insecure-skip-tls-verify': true },
        respell: (text) => text.replace(':true', ': yes'),
      },
    ],
    "a plugin's empty fields": [
      {
        script: printing(plane.token).replace(API, `${API}beta1`),
        exec: { apiVersion: `${API}beta1`, interactiveMode: '', env: [{ name: 'A' }] },
      },
    ],
    'impersonated groups': [{ user: { token: plane.token, as: 'zoë', 'as-groups': ['a', 'system:masters'] } }],
    'a broken context that is not used': [{ more: [{ name: 'typo', context: { cluster: '', user: '' } }] }],
    "the system's CAs": [{ server: { server: plane.server } }, system],
    'a plugin that reads its input': [{ script: `read -r _; ${printing(plane.token)}` }],
    'a plugin that is told of the cluster': [
      {
        script: `echo "$KUBERNETES_EXEC_INFO" | grep -qF '${plane.server}' && ${printing(plane.token)}`,
        exec: { provideClusterInfo: true },
      },
    ],
    HTTPS_PROXY: [{ server: far }, { HTTPS_PROXY: tunnel.url, NO_PROXY: 'other.invalid' }],
    'proxy-url': [{ server: { ...far, 'proxy-url': tunnel.url } }],
  })) {
    const kubeconfig = kubeconfigWith(form);
    const theirs = await run(findTool('kubectl'), ['get', '--raw', '/api/v1/nodes/node-1'], {
      env: { PATH: process.env.PATH, KUBECONFIG: kubeconfig, ...env },
    });
    const ours = await check(kubeconfig, { PATH: process.env.PATH, ...env });
    t.same([theirs.code, ours.code], [0, 0], `${what} ${theirs.stderr}${ours.stderr}`);
  }
  t.same([...new Set(tunnel.asked)], ['api.invalid:6443']);
  const server = launch(cluster, ['reconciler'], {
    kubeconfig: kubeconfigWith({ server: far }),
    env: { HTTPS_PROXY: tunnel.url },
  });
  t.ok(await server.ready(), 'and for a server too');
  await server.stop();
});

await t.test('an http:// server, as kubectl proxy gives, is sent no credentials', async (t) => {
  const authorizations = [];
  const server = createServer((request, response) => {
    authorizations.push(request.headers.authorization);
    response.end(JSON.stringify(o.node('node-1')));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  t.match(await check(kubeconfigWith({ server: { server: `http://127.0.0.1:${server.address().port}` } })), {
    code: 0,
  });
  t.same([...new Set(authorizations)], [undefined]);
});

await t.test('--as and --as-group impersonate, before or after the command', async (t) => {
  t.match(await check(plane.kubeconfig, {}, ['--as', 'nobody']), { code: 1, said: 'User "nobody" cannot get' });
  t.match(await cli('check node-1 --as=nobody --as-group a --as-group system:masters'), { code: 0 });
  t.match(await cli('check node-1 --as-group a'), { code: 2, said: 'add --as' });
});

await t.test("a plugin's prompt is shown, and it reads the terminal", async (t) => {
  const kubeconfig = kubeconfigWith({
    script: `echo 'Your code?' >&2; read -r code; [ "$code" = 1234 ] && ${printing(plane.token)}`,
  });
  const line = `'${process.execPath}' '${BIN}' check node-1`;
  const args = process.platform === 'darwin' ? ['-q', '/dev/null', 'sh', '-c', line] : ['-qec', line, '/dev/null'];
  t.match(await run('script', args, { input: '1234\n', env: { ...process.env, KUBECONFIG: kubeconfig } }), {
    code: 0,
    stdout: 'Your code?',
  });
  t.match(await check(kubeconfig), {
    code: 1,
    said: /Your code\? taintkeeper: the credential plugin .* failed with exit code 1/,
  });
  const missing = kubeconfigWith({
    script: 'true',
    exec: { command: 'no-such-plugin', installHint: 'Install it first.' },
  });
  t.match(await check(missing), { code: 1, said: 'Install it first.' });
});

await t.test('after a 401 the plugin is asked again, and otherwise only once', async (t) => {
  const kubeconfig = kubeconfigWith({
    script: `echo >> "$0.runs"; read -r _ < "$0.seen" && ${printing(plane.token)} && exit; echo > "$0.seen"; ${printing('stale')}`,
  });
  t.match(await taintkeeper('audit', { kubeconfig }), { code: 0 });
  t.equal(readFileSync(join(dirname(kubeconfig), 'plugin.runs'), 'utf8'), '\n\n');
  t.match(await check(kubeconfigWith({ user: { token: 'wrong' } })), {
    code: 1,
    said: 'does not accept your credentials',
  });
});

await t.test('a 429 is tried again after Retry-After', async (t) => {
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  proxy.before = () => proxy.requests.length === 1 && { status: 429, headers: { 'retry-after': '1' } };
  t.match(await taintkeeper('audit', { kubeconfig: proxy.kubeconfig }), { code: 0 });
  t.equal(proxy.requests[1].path, proxy.requests[0].path);
});

await t.test('each shell completes commands, flags, policies and nodes', async (t) => {
  const folder = folderWith({ 'policy.yaml': '' });
  symlinkSync(BIN, join(folder, 'taintkeeper'));
  const env = {
    PATH: `${folder}:${dirname(process.execPath)}:${process.env.PATH}`,
    HOME: folder,
    KUBECONFIG: plane.kubeconfig,
  };
  // In place of the function from the package bash-completion.
  const words = '_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}"); cur=${COMP_WORDS[-1]}; }; compopt() { :; }';
  const shells = {
    bash: (line) =>
      run(
        'bash',
        [
          '-c',
          `${words}; source <(taintkeeper completion bash); COMP_WORDS=(taintkeeper ${line.replace(/ $/, " ''")}); __taintkeeper_complete; echo "\${COMPREPLY[@]}"`,
        ],
        { env },
      ),
    fish: (line) =>
      run(
        findExtra('fish', 'fish=3.7'),
        ['-c', `taintkeeper completion fish | source; complete -C 'taintkeeper ${line}' | cut -f1`],
        { env, cwd: folder },
      ),
  };
  for (const [shell, complete] of Object.entries(shells)) {
    for (const [line, expected] of Object.entries({
      rel: 'relocate',
      'relocate --dry': '--dry-run',
      'relocate --yes ': 'payments',
      'status pay': 'payments',
      'check ': 'node-1',
      'explain ds/a --node ': 'node-1',
      'explain ds/a -n kube-sy': 'kube-system',
      'plan -o m': 'markdown',
    })) {
      t.equal((await complete(line)).stdout.trim(), expected, `${shell}: ${line}`);
    }
  }
  t.match((await shells.fish('plan -f pol')).stdout, 'policy.yaml');
  t.match(
    await run(
      findExtra('zsh', 'zsh=5.9'),
      ['-fc', 'autoload compinit; compinit -u; source <(taintkeeper completion zsh); echo $_comps[taintkeeper]'],
      { env },
    ),
    { code: 0, stdout: '_taintkeeper' },
  );
  t.match(await taintkeeper(['complete', '--', 'status', '']), { code: 0, stdout: /^:4\n$/ }, 'no cluster is no error');
});
