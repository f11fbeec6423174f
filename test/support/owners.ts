// The writes that the owner of a pod or DaemonSet makes. Each resolves with 'ok', or with the API server's refusal.
import { jsonPatch, request } from '../../shared/kube/requests.ts';

export const FINALIZER = 'example.com/hold';

const outcome = (attempt) =>
  attempt.then(
    () => 'ok',
    (error) => error.message,
  );

export function ownerOf({ api, plane }) {
  const specPath = ({ kind }) => (kind === 'Pod' ? '/spec' : '/spec/template/spec');
  const patch = (object, operation, subresource = '') =>
    outcome(jsonPatch(plane.client, api.path(object) + subresource, [operation]));
  return {
    label: (object, value) => outcome(api.patch(object, { metadata: { labels: { role: value } } })),
    addFinalizer: (object) => outcome(api.patch(object, { metadata: { finalizers: [FINALIZER] } })),
    removeFinalizer: (object) => outcome(api.patch(object, { metadata: { finalizers: null } })),
    setImage: (object, value) =>
      patch(object, { op: 'replace', path: `${specPath(object)}/containers/0/image`, value }),
    resize: (object) =>
      patch(
        object,
        { op: 'add', path: `${specPath(object)}/containers/0/resources`, value: { requests: { cpu: '2' } } },
        object.kind === 'Pod' ? '/resize' : '',
      ),
    /** Server-side, and without force. */
    apply: (object) =>
      outcome(
        request(plane.client, {
          method: 'PATCH',
          path: api.path(object),
          query: { fieldManager: 'owner' },
          contentType: 'application/apply-patch+yaml',
          body: { apiVersion: object.kind === 'Pod' ? 'v1' : 'apps/v1', ...object },
        }),
      ),
    delete: (object) => outcome(api.delete(object)),
  };
}
