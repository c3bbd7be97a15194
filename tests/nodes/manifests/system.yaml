# The pod network, kube-proxy and CoreDNS. None of them tolerates the lock.
apiVersion: v1
kind: List
items:
# A stand-in for a pod network's agent: it only installs the configuration of the bridge plugin.
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {namespace: kube-system, name: aws-node}
  spec:
    selector: {matchLabels: {k8s-app: aws-node}}
    template:
      metadata: {labels: {k8s-app: aws-node}}
      spec:
        priorityClassName: system-node-critical
        hostNetwork: true
        terminationGracePeriodSeconds: 1
        tolerations: [{effect: NoSchedule, operator: Exists}]
        volumes:
        - {name: config, hostPath: {path: /run/pods.conflist}}
        - {name: cni, hostPath: {path: /var/lib/cni/net.d}}
        containers:
        - name: agent
          image: localhost/busybox:test
          command: [sh, -c, cp /pods.conflist /cni && exec sleep inf]
          volumeMounts: [{name: config, mountPath: /pods.conflist}, {name: cni, mountPath: /cni}]

- {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: kube-system, name: kube-proxy}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: kube-proxy}
  subjects: [{kind: ServiceAccount, namespace: kube-system, name: kube-proxy}]
  roleRef: {kind: ClusterRole, name: "system:node-proxier", apiGroup: rbac.authorization.k8s.io}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {namespace: kube-system, name: kube-proxy}
  spec:
    selector: {matchLabels: {k8s-app: kube-proxy}}
    template:
      metadata: {labels: {k8s-app: kube-proxy}}
      spec:
        priorityClassName: system-node-critical
        hostNetwork: true
        serviceAccountName: kube-proxy
        tolerations: [{effect: NoSchedule, operator: Exists}]
        volumes:
        - {name: switches, hostPath: {path: /run/kube-proxy, type: DirectoryOrCreate}}
        - {name: xtables, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
        # Meanwhile the node's rules go stale, so a CoreDNS pod that is replaced costs look-ups there.
        initContainers:
        - name: slow-start
          image: localhost/busybox:test
          command: [sh, -c, "if [ -e /switches/slow ]; then sleep 10; fi"]
          volumeMounts: [{name: switches, mountPath: /switches}]
        containers:
        - name: kube-proxy
          image: localhost/kube-proxy:test
          # It is not privileged, so it cannot set a sysctl, and these flags keep it from trying.
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          args:
          - --conntrack-max-per-core=0
          - --conntrack-tcp-timeout-close-wait=0
          - --conntrack-tcp-timeout-established=0
          - --iptables-localhost-nodeports=false
          - --oom-score-adj=0
          - --cluster-cidr=10.244.0.0/16
          - --proxy-mode=iptables
          env: &api-server
          - {name: KUBERNETES_SERVICE_HOST, value: 10.200.0.1}
          - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          volumeMounts: [{name: xtables, mountPath: /run/xtables.lock}]

- {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: kube-system, name: coredns}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: coredns}
  rules:
  - {verbs: [list, watch], apiGroups: [""], resources: [endpoints, namespaces, pods, services]}
  - {verbs: [list, watch], apiGroups: [discovery.k8s.io], resources: [endpointslices]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: coredns}
  subjects: [{kind: ServiceAccount, namespace: kube-system, name: coredns}]
  roleRef: {kind: ClusterRole, name: coredns, apiGroup: rbac.authorization.k8s.io}
- apiVersion: v1
  kind: ConfigMap
  metadata: {namespace: kube-system, name: coredns}
  data:
    # It forwards nothing: no name exists outside the cluster.
    Corefile: |
      cluster.local {
        kubernetes
        ready
        health {
          lameduck 5s
        }
      }
      . {
        template ANY ANY {
          rcode NXDOMAIN
        }
      }
- apiVersion: v1
  kind: Service
  metadata: {namespace: kube-system, name: kube-dns, labels: {k8s-app: kube-dns}}
  spec:
    selector: {k8s-app: kube-dns}
    clusterIP: 10.96.0.10
    ports: [{name: udp, protocol: UDP, port: 53}, {name: tcp, protocol: TCP, port: 53}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {namespace: kube-system, name: coredns, labels: {k8s-app: kube-dns}}
  spec:
    replicas: 2
    strategy: {rollingUpdate: {maxUnavailable: 1}}
    selector: {matchLabels: {k8s-app: kube-dns}}
    template:
      metadata: {labels: {k8s-app: kube-dns}}
      spec:
        priorityClassName: system-cluster-critical
        serviceAccountName: coredns
        dnsPolicy: Default
        volumes: [{name: corefile, configMap: {name: coredns}}]
        containers:
        - name: coredns
          image: localhost/coredns:test
          args: [-conf, /config/Corefile]
          # If it dialled the cluster IP before kube-proxy was up, it would wait 30 s to try again.
          env: *api-server
          ports: [{protocol: UDP, containerPort: 53}, {protocol: TCP, containerPort: 53}]
          readinessProbe: {periodSeconds: 1, timeoutSeconds: 5, httpGet: {port: 8181, path: /ready}}
          volumeMounts: [{name: corefile, mountPath: /config}]
