// Builders, and readers, for the objects of a test.

export const LB = { key: 'worker', value: 'load-balancer', effect: 'NoSchedule' };
export const LB_EVICTING = { ...LB, effect: 'NoExecute' };
export const INJECTED = 'taintkeeper.dev/injected';
export const OWNED = 'taintkeeper.dev/owned';
export const WINDOW = 'taintkeeper.dev/window';

export const tolerationFor = ({ key, value, effect }) => ({ key, operator: 'Equal', ...(value && { value }), effect });

export function node(name, { labels = {}, taints, annotations, cpu = '64', pods = '110', conditions = [] } = {}) {
  const resources = { cpu, memory: '64Gi', pods };
  return {
    kind: 'Node',
    metadata: { name, labels: { 'kubernetes.io/hostname': name, ...labels }, annotations },
    spec: { taints },
    status: {
      capacity: resources,
      allocatable: resources,
      conditions: [{ type: 'Ready', status: 'True' }, ...conditions],
    },
  };
}

export function podSpec({ cpu, ...spec } = {}) {
  const resources = cpu ? { requests: { cpu } } : undefined;
  return {
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'main', image: 'example/app:1', resources }],
    ...spec,
  };
}

export function pod(namespace, name, { labels, ...spec } = {}) {
  return { kind: 'Pod', metadata: { namespace, name, labels }, spec: podSpec(spec) };
}

function controller(kind, namespace, name, { labels, spec, ...rest } = {}) {
  const template = { metadata: { labels: { app: name, ...labels } }, spec: podSpec(rest) };
  return { kind, metadata: { namespace, name }, spec: { selector: { matchLabels: { app: name } }, template, ...spec } };
}

export const daemonSet = (...args) => controller('DaemonSet', ...args);
export const deployment = (...args) => controller('Deployment', ...args);
export const statefulSet = (...args) => controller('StatefulSet', ...args);
export const job = (namespace, name, options) =>
  controller('Job', namespace, name, { ...options, restartPolicy: 'Never', spec: { selector: undefined } });

export function policy(name, spec) {
  const defaults = { nodeSelector: { matchLabels: { pool: 'lb' } }, taints: [LB] };
  return {
    apiVersion: 'taintkeeper.dev/v1alpha1',
    kind: 'TaintPolicy',
    metadata: { name },
    spec: { ...defaults, ...spec },
  };
}

/** The entry of `workloads` that names this object. */
export const entryFor = ({ kind, metadata: { namespace, name } }, more) => ({ namespace, kind, name, ...more });

export const ON_POOL = { nodeSelector: { pool: 'lb' } };

export const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
export const STEERED = 'taintkeeper.dev/steered';

export function budget({ metadata: { namespace, name } }, spec) {
  const selector = { matchLabels: { app: name } };
  return { kind: 'PodDisruptionBudget', metadata: { namespace, name }, spec: { selector, ...spec } };
}

export const taintText = ({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`;
export const conditionOf = (object, type) => object?.status?.conditions?.find((condition) => condition.type === type);

/** Without those that the API server and the DaemonSet controller add. */
export function tolerationsOf({ spec }) {
  return ((spec.template?.spec ?? spec).tolerations ?? []).filter(({ key }) => !key?.startsWith('node.kubernetes.io/'));
}

export const CONTROL_PLANE = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };

export const TOLERATES_ALL = { tolerations: [{ operator: 'Exists' }] };

/** For a pod's spec. Each term is a list of requirements. */
export const requiring = (...terms) => ({
  affinity: {
    nodeAffinity: { [REQUIRED]: { nodeSelectorTerms: terms.map((matchExpressions) => ({ matchExpressions })) } },
  },
});

/** The requirements of each required term, in a pod or a template. */
export const termsOf = ({ spec }) =>
  (spec.template?.spec ?? spec).affinity?.nodeAffinity?.[REQUIRED]?.nodeSelectorTerms.map(
    (term) => term.matchExpressions,
  );
