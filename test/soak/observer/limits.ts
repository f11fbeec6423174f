// Promise 12: a limit holds.
import { FAULTY, MAX_FAULTY } from '../cast.ts';
import { taintsOf } from './reading.ts';

export function limitRules({ world, report, figures }) {
  const isTainted = (node) => taintsOf(node).some(({ key }) => key === FAULTY.key);
  return {
    Node(after, before) {
      if (!after || !before || !isTainted(after) || isTainted(before)) return;
      const count = world.all('Node').filter(isTainted).length;
      if (count === MAX_FAULTY) figures.limitsReached += 1;
      if (count > MAX_FAULTY) report(12, `${after.metadata.name} was tainted, which makes ${count} nodes`);
    },
  };
}
