{{- if and .Values.webhook.hostNetwork (eq (int .Values.webhook.port) 10250) }}
{{- fail "webhook.hostNetwork needs another webhook.port: the kubelet has 10250" }}
{{- end }}
{{- if eq (int .Values.webhook.port) (int .Values.metrics.port) }}
{{- fail "webhook.port and metrics.port must differ" }}
{{- end }}

{{- range $server := list "webhook" "reconciler" }}
{{- $values := get $.Values $server }}
{{- $isWebhook := eq $server "webhook" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "taintkeeper.metadata" (list $ (print "taintkeeper-" $server)) | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "taintkeeper.selector" $server | nindent 6 }}
  strategy:
    {{- if $values.hostNetwork }}
    # There may be no node with the port free for a third pod.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "taintkeeper.selector" $server | fromYaml) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: taintkeeper-{{ $server }}
      priorityClassName: {{ $.Values.priorityClassName | default "taintkeeper" | quote }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # The node's resolver, since cluster DNS may be the workload that waits for us.
      dnsPolicy: Default
      # A Service named after us would set TAINTKEEPER_* variables.
      enableServiceLinks: false
      nodeSelector: {{- toYaml $.Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $.Values.tolerations | nindent 8 }}
      {{- with $.Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{- merge (deepCopy .) (hasKey . "labelSelector" | ternary dict (dict "labelSelector" (dict "matchLabels" (include "taintkeeper.selector" $server | fromYaml)))) | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      # Not a spread constraint, which ignores a pod that is stopping. This keeps an evicted pod's successor, which
      # tolerates the cordon, off the node that is being drained.
      affinity:
        {{- with $.Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not (hasKey ($.Values.affinity | default dict) "podAntiAffinity") }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 10 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels: {{- include "taintkeeper.selector" $server | nindent 20 }}
            {{- end }}
        {{- end }}
      # No runAsUser: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $server }}
          image: {{ print $.Values.image.repository ":" ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - {{ $server }}
            - --namespace={{ $.Release.Namespace }}
            - --metrics-listen=:{{ $.Values.metrics.port }}
            - --log-level={{ $.Values.logLevel }}
            {{- if $isWebhook }}
            - --listen=:{{ $values.port }}
            # Until every kube-proxy has taken the pod out of the Service.
            - --shutdown-delay=5s
            {{- else if eq $.Values.tls.mode "selfManaged" }}
            - --tls-secret={{ include "taintkeeper.tlsSecret" $ }}
            - --tls-lifetime={{ $.Values.tls.lifetime }}
            {{- end }}
            {{- range $values.args }}
            - {{ quote . }}
            {{- end }}
          {{- $env := $values.extraEnv | default list }}
          {{- $names := list }}
          {{- range $env }}{{ $names = append $names .name }}{{ end }}
          {{- range reverse ($.Values.extraEnv | default list) }}
          {{- if not (has .name $names) }}{{ $env = prepend $env . }}{{ end }}
          {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $.Values.metrics.port }}}
            {{- if $isWebhook }}
            - {name: https, containerPort: {{ $values.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if $isWebhook }}
          volumeMounts:
            - {name: tls, mountPath: /etc/taintkeeper/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "taintkeeper.tlsSecret" $ | quote }}
            # With the keys named, the kubelet starts the pod only once they have been issued.
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "taintkeeper.metadata" (list $ (print "taintkeeper-" $server)) | nindent 2 }}
spec:
  # Neither a single replica nor a broken one holds up a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "taintkeeper.selector" $server | nindent 6 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-webhook") | nindent 2 }}
  {{- $annotations := deepCopy .Values.webhook.serviceAnnotations }}
  {{- if eq .Values.tls.mode "openshift" }}
  {{- $_ := set $annotations "service.beta.openshift.io/serving-cert-secret-name" (include "taintkeeper.tlsSecret" .) }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "taintkeeper.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- if has .Values.priorityClassName (list "" "taintkeeper") }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: taintkeeper
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
value: 1000000000
description: For taintkeeper's own pods, on which protected workloads depend.
{{- end }}
