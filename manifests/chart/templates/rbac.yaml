{{- /* Binds a server's account to its role of this kind. Takes (list $ "webhook" "ClusterRole"). */}}
{{- define "taintkeeper.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: taintkeeper-{{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ (index . 0).Release.Namespace | quote }}, name: taintkeeper-{{ index . 1 }}}
{{- end }}

{{- range $server := list "webhook" "reconciler" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "taintkeeper.metadata" (list $ (print "taintkeeper-" $server)) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taintkeeper-{{ $server }}
  labels: {{- include "taintkeeper.labels" $ | nindent 4 }}
{{ include "taintkeeper.binding" (list $ $server "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "taintkeeper.metadata" (list $ (print "taintkeeper-" $server)) | nindent 2 }}
{{ include "taintkeeper.binding" (list $ $server "Role") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-webhook
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
rules:
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # Only while a policy is exclusive: to tell which pods could get into its pool.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-webhook") | nindent 2 }}
rules:
  # To tell the reconciler of an operator that fights.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-reconciler
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
rules:
  # The fence limits what each of these patches may change.
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [taintkeeper]
    verbs: [get{{ if eq .Values.tls.mode "selfManaged" }}, list, watch, patch{{ end }}]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [taintkeeper]
    verbs: [list, watch{{ if eq .Values.tls.mode "selfManaged" }}, patch{{ end }}]
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To tell a workload that wants no pods from one that does not exist.
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  # To tell whether Karpenter knows of a taint, and whether Kueue keeps a protected Job in its queue.
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, clusterqueues, localqueues], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  # To close a window once its pod only waits for a volume.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-reconciler") | nindent 2 }}
rules:
  # The markers of windows.
  - {apiGroups: [""], resources: [limitranges], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [taintkeeper], verbs: [get, update]}
  {{- if eq .Values.tls.mode "selfManaged" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "taintkeeper.tlsSecret" . }}], verbs: [list, watch, patch]}
  {{- end }}
---
# Policies are cluster-scoped, so this takes effect for those who have `view` through a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-view
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [get, list, watch]}
