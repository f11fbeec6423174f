// The flags of the commands for people, as commander parses them.
import type { Consent } from '../shared/decide/placement/moves.ts';
import type { Format } from './output/page.ts';

export interface CommonFlags {
  kubeconfig?: string;
  context?: string;
  as?: string;
  asGroup?: string[];
  namespace?: string;
  output?: Format;
}

export type ExplainFlags = CommonFlags & { node?: string };
export type PlanFlags = Omit<CommonFlags, 'output'> & {
  output?: Format | 'markdown';
  filename: string[];
  state?: string[];
  strict?: true;
  failOnWarnings?: true;
  ignore?: string[];
  prune?: true;
};
export type AuditFlags = CommonFlags & { state?: string[]; strict?: true; suggest?: true };
export type StatusFlags = CommonFlags & { wait?: true; timeout: number };
export type Test = 'registered' | 'cordoned' | 'drained' | 'covered';
export type CheckFlags = CommonFlags & Partial<Record<Test, true>> & { wait?: number };
export type RelocateFlags = CleanupFlags & Consent & { timeout: number; replacementTimeout: number; maxMoving: number };
export type CleanupFlags = CommonFlags & { dryRun?: true; yes?: true };
