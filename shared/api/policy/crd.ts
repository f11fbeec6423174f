import * as z from 'zod';
import { RELEASE_VERSION } from '../../version.ts';
import { GROUP, POLICY_KIND, VERSION, VERSION_LABEL } from '../names.ts';
import { specSchema } from './spec.ts';
import { statusSchema } from './status.ts';

function structure(schema: z.ZodType): object {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      // A CRD's schema may not have `additionalProperties: false`. The API server prunes unknown fields anyway.
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
}

const condition = (type: string, field: string): string => `.status.conditions[?(@.type=="${type}")].${field}`;

export function policyCrd(): object {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `taintpolicies.${GROUP}`,
      labels: { 'app.kubernetes.io/name': 'taintkeeper', [VERSION_LABEL]: RELEASE_VERSION },
      // Deleting the CRD would delete every policy, so uninstalling the chart must not.
      annotations: { 'helm.sh/resource-policy': 'keep' },
    },
    spec: {
      group: GROUP,
      scope: 'Cluster',
      names: { kind: POLICY_KIND, listKind: `${POLICY_KIND}List`, plural: 'taintpolicies', singular: 'taintpolicy' },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            { name: 'Mode', type: 'string', jsonPath: '.spec.mode' },
            { name: 'Nodes', type: 'integer', jsonPath: '.status.nodes.selected' },
            { name: 'Tainted', type: 'integer', jsonPath: '.status.nodes.tainted' },
            { name: 'Ready', type: 'string', jsonPath: condition('Ready', 'status') },
            { name: 'Covered', type: 'string', jsonPath: condition('WorkloadsCovered', 'status') },
            { name: 'Reason', type: 'string', jsonPath: '.status.reason' },
            { name: 'Coverage', type: 'string', priority: 1, jsonPath: condition('WorkloadsCovered', 'message') },
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: {
            openAPIV3Schema: {
              type: 'object',
              description: 'Keeps taints on nodes, and gets the named workloads onto them.',
              required: ['spec'],
              properties: {
                apiVersion: { type: 'string' },
                kind: { type: 'string' },
                metadata: { type: 'object' },
                spec: structure(specSchema),
                // Without this default, Flux would consider a policy ready before the reconciler has seen it.
                status: { ...structure(statusSchema), default: { observedGeneration: -1 } },
              },
            },
          },
        },
      ],
    },
  };
}
