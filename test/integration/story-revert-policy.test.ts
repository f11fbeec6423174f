// The main job against `taintkeeper dev`, on an API server that serves MutatingAdmissionPolicy.
import t from 'tap';
import { MUTATING_POLICIES } from '../support/api-server.ts';
import { mainStory } from '../support/main-story.ts';
import { startDev } from '../support/servers.ts';
import { ownClusterFor } from '../support/setup.ts';

const cluster = await ownClusterFor(t, { apiServerFlags: MUTATING_POLICIES });
await startDev(cluster);
const installed = await cluster.kubectl([
  'get',
  'mutatingadmissionpolicy,mutatingadmissionpolicybinding',
  '-o',
  'name',
]);
await t.test('dev installs the revert policy', async (t) =>
  t.equal(installed.stdout.match(/taintkeeper-reverts/g).length, 2),
);
await mainStory(t, cluster);
