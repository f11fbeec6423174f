import t from 'tap';
import { WindowBackoff } from '../../reconciler/windows/backoff.ts';

const policy = { uid: 'p', generation: 1 };
const daemonSet = { kind: 'DaemonSet', templateGeneration: '1' };
const candidate = (more) => ({ key: 'w', node: { name: 'a' }, entrants: [daemonSet], policies: [policy], ...more });

const FAILED = { reason: 'WindowTimedOut' };
const VOLUME = { reason: 'VolumeProvisioning' };
const bound = (pod, ...residents) => ({ reason: 'PodBound', pod, residents });

/** Each window ends at time 0, unless it says otherwise. */
function after(windows, of = candidate()) {
  const backoff = new WindowBackoff();
  for (const { reason, pod, residents, at = 0 } of windows) {
    backoff.record(of, { reason, message: 'm' }, pod, new Set(residents), at);
  }
  return backoff;
}

for (const [sentence, [windows, notBefore, cause]] of Object.entries({
  'the first window waits for nothing': [[], 0],
  'a success makes nothing wait': [[bound('1')], 0],
  'a failure costs four seconds': [[FAILED], 4000, 'WindowTimedOut'],
  'each failure doubles the wait': [[FAILED, FAILED, FAILED], 16_000, 'WindowTimedOut'],
  'the wait stops at five minutes': [Array(20).fill(FAILED), 300_000, 'WindowTimedOut'],
  'a success clears the failures': [[FAILED, FAILED, bound('1')], 0],
  'a pod that was deleted after its window counts as a failure': [[bound('1'), bound('2')], 4000, 'WorkloadDeleted'],
  'a second pod beside the first does not': [[bound('1'), bound('2', '1')], 0],
  'waiting for a volume backs off': [[VOLUME], 4000, 'VolumeProvisioning'],
  'failures are forgotten after ten minutes': [[FAILED, FAILED, { ...FAILED, at: 600_001 }], 604_001, 'WindowTimedOut'],
})) {
  const backoff = after(windows);
  t.same([backoff.notBefore(candidate()), backoff.cause('w', 'a')?.reason], [notBefore, cause], sentence);
}

for (const [sentence, change] of Object.entries({
  'a new template starts afresh': { entrants: [{ ...daemonSet, templateGeneration: '2' }] },
  'an edited policy starts afresh': { policies: [{ ...policy, generation: 2 }] },
  "a DaemonSet's failure on one node does not delay another": { node: { name: 'b' } },
  'one workload does not delay another': { key: 'other' },
})) {
  t.equal(after([FAILED]).notBefore(candidate(change)), 0, sentence);
}

const waiting = { entrants: [{ kind: 'Pod', labels: {} }] };
t.equal(
  after([FAILED, FAILED], candidate(waiting)).notBefore(candidate({ ...waiting, node: { name: 'b' } })),
  250,
  'a pod that may go to any node also pauses before it tries the next',
);

const FULL = { reason: 'NodeDoesNotFit' };
for (const [sentence, [failure, node, waits]] of Object.entries({
  'a pod that leaves a full node ends the wait for it': [FULL, 'a', false],
  'a pod that leaves another node does not': [FULL, 'b', true],
  'nor does it end the wait after a window that failed': [FAILED, 'a', true],
})) {
  const backoff = after(Array(20).fill(failure), candidate(waiting));
  backoff.roomFreed(node, 1000);
  t.equal(backoff.notBefore(candidate(waiting)) > 1000, waits, sentence);
}
