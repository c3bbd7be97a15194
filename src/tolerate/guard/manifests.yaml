# The fixed parts of the guard's manifests. `manifests.py` fills in ${name}, ${namespace}, ${port} and each null.

deployment:
  replicas: 1
  strategy:
    # The old pod holds its node's port, and the new one may have no other node.
    rollingUpdate: {maxUnavailable: 1}
  selector: &selector
    matchLabels: &labels {app.kubernetes.io/name: "${name}"}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: ${name}
      priorityClassName: system-cluster-critical
      # It must start while cluster DNS and the pod network are down, since it may have to repair them.
      dnsPolicy: Default
      hostNetwork: null
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: null
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      # Time to finish a change in place.
      terminationGracePeriodSeconds: 60
      containers:
        - name: guard
          image: null
          args: null
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - name: metrics
              containerPort: ${port}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # No limit: memory grows with the cluster, and a guard that is killed for it guards nothing.
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}

# A node carries these taints while its pod network is down.
networkTolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}

# The spec of each of the Prometheus Operator's kinds.
monitoring:
  PodMonitor:
    selector: *selector
    podMetricsEndpoints:
      - port: metrics
  PrometheusRule:
    groups:
      - name: ${name}
        rules:
          - alert: TolerateGuardDown
            expr: absent(tolerate_guard_in_touch == 1)
            for: 5m
            labels: {severity: warning}
            annotations:
              summary: No guard is watching the cluster.
              description: >-
                The guard is not running, is not scraped, or cannot reach the API server.
                See: kubectl -n ${namespace} logs deployment/${name}
          - alert: TolerateWorkloadUnprotected
            expr: max by (cause) (tolerate_guard_unprotected_workloads) > 0
            for: 5m
            labels: {severity: critical}
            annotations:
              summary: A system workload lacks a toleration, and the guard cannot keep it repaired.
              description: >-
                Workloads: {{ $value }}; cause: {{ $labels.cause }}.
                The Events RepairFailed and RepairBackOff name them.
          - alert: TolerateGuardEventsLost
            expr: sum(increase(tolerate_guard_events_lost_total[15m])) > 0
            for: 5m
            labels: {severity: info}
            annotations:
              summary: The guard cannot write Events.
              description: >-
                Evictions and repairs may be recorded only in its log.
                See: kubectl -n ${namespace} logs deployment/${name}
