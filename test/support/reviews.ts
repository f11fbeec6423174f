// Talks to the webhook as the API server would.
import { once } from 'node:events';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import jsonPatch from 'fast-json-patch';

export function review(object, oldObject) {
  const kind = { group: object.kind === 'DaemonSet' ? 'apps' : '', version: 'v1', kind: object.kind };
  const request = {
    uid: 'u',
    kind,
    operation: oldObject ? 'UPDATE' : 'CREATE',
    namespace: object.metadata.namespace,
    object,
    oldObject,
  };
  return JSON.parse(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }));
}

/** The object after the patch. Throws if the patch does not apply. */
export function patched(object, patch) {
  return jsonPatch.applyPatch(JSON.parse(JSON.stringify(object)), patch, true).newDocument;
}

export const patchIn = ({ response }) =>
  response.patch ? JSON.parse(Buffer.from(response.patch, 'base64').toString()) : [];

export function open(port, ca, options) {
  const headers = { 'content-type': 'application/json', ...options?.headers };
  return https.request({
    host: '127.0.0.1',
    port,
    ca,
    path: '/mutate',
    method: 'POST',
    agent: false,
    ...options,
    headers,
  });
}

export async function answerTo(request) {
  const [response] = await once(request, 'response');
  const serial = response.socket.getPeerCertificate().serialNumber;
  return { status: response.statusCode, headers: response.headers, serial, body: JSON.parse(await text(response)) };
}

export function post(port, ca, body, options) {
  // A refusal can come before the whole body is sent, and sending the rest then fails after the answer.
  const request = open(port, ca, options).on('error', () => undefined);
  return answerTo(request.end(typeof body === 'string' ? body : JSON.stringify(body)));
}
