// Why the scheduler found no node for a pod. It says so only in a sentence, which is read here and nowhere else.

export interface SchedulerVerdict {
  message: string;
  /** How many nodes it ruled out by their taints. Undefined if the message is not in the default scheduler's form. */
  taintedNodes: number | undefined;
  /** False if it gave up before it looked at any node, as it does for a volume claim that is missing. */
  triedNodes: boolean;
  /** The first resource that it found too little of. */
  scarce: string | undefined;
}

export function readVerdict(message: string): SchedulerVerdict {
  const counts = [...message.matchAll(/(\d+) node\(s\) had (?:untolerated )?taint/g)].map(([, count]) => Number(count));
  return {
    message,
    taintedNodes: /^0\/\d+ nodes/.test(message) ? counts.reduce((sum, count) => sum + count, 0) : undefined,
    triedNodes: message === '' || /taint|node\(s\)|no nodes|Insufficient/.test(message),
    scarce: /Insufficient ([\w./-]*\w)/.exec(message)?.[1],
  };
}
