# SUNK on EKS, cut down to what decides roles and placement. No image is ever pulled.
# Slurm keeps the control node to itself, so DNS and the operators share the nodes that get locked.
apiVersion: v1
kind: List
items:
  # Nodes
  - &node
    apiVersion: v1
    kind: Node
    metadata:
      name: control-1
      labels:
        <<: &linux {kubernetes.io/os: linux, kubernetes.io/arch: amd64, topology.kubernetes.io/zone: us-west-2a}
        kubernetes.io/hostname: control-1
        eks.amazonaws.com/nodegroup: cpu-control
    spec:
      taints: [&slurm-only {key: dedicated, value: slurm-control, effect: NoSchedule}]
    status:
      capacity: &small {cpu: "8", memory: 32Gi, pods: "58"}
      allocatable: *small
      conditions: &ready [{type: Ready, status: "True", reason: KubeletReady}]
  - <<: *node
    metadata:
      name: gpu-1
      labels: &gpu-labels
        <<: *linux
        kubernetes.io/hostname: gpu-1
        eks.amazonaws.com/nodegroup: gpu-workers
        sunk.coreweave.com/nodeset: gpu-workers
    spec: {}
    status: &gpu-status
      capacity: &large {cpu: "48", memory: 192Gi, pods: "110", nvidia.com/gpu: "4"}
      allocatable: *large
      conditions: *ready
  - <<: *node
    metadata: {name: gpu-2, labels: {<<: *gpu-labels, kubernetes.io/hostname: gpu-2}}
    spec: {}
    status: *gpu-status
  - <<: *node
    metadata: {name: gpu-3, labels: {<<: *gpu-labels, kubernetes.io/hostname: gpu-3}}
    spec: {}
    status: *gpu-status

  # Node agents that tolerate everything as shipped
  - &daemonset
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: aws-node, namespace: kube-system}
    spec:
      selector: {matchLabels: &aws-node {k8s-app: aws-node}}
      template:
        metadata: {labels: *aws-node}
        spec:
          hostNetwork: true
          priorityClassName: system-node-critical
          tolerations: &everything [{operator: Exists}]
          containers: [{name: aws-node, image: amazon-k8s-cni}]
          volumes:
            - {name: cni-bin, hostPath: {path: /opt/cni/bin}}
            - {name: cni-config, hostPath: {path: /etc/cni/net.d}}
            - &xtables {name: xtables, hostPath: {path: /run/xtables.lock}}
  - <<: *daemonset
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      selector: {matchLabels: &kube-proxy {k8s-app: kube-proxy}}
      template:
        metadata: {labels: *kube-proxy}
        spec:
          hostNetwork: true
          priorityClassName: system-node-critical
          tolerations: *everything
          containers: [{name: kube-proxy, image: kube-proxy}]
          volumes: [*xtables]
  - <<: *daemonset
    metadata: {name: ebs-csi-node, namespace: kube-system}
    spec:
      selector: {matchLabels: &ebs-csi-node {app: ebs-csi-node}}
      template:
        metadata: {labels: *ebs-csi-node}
        spec:
          priorityClassName: system-node-critical
          tolerations: *everything
          containers: [{name: ebs-plugin, image: aws-ebs-csi-driver}]
          volumes: [{name: registration, hostPath: {path: /var/lib/kubelet/plugins_registry/}}]

  # GPU agents
  - <<: *daemonset
    metadata: {name: nvidia-device-plugin-daemonset, namespace: kube-system}
    spec:
      selector: {matchLabels: &device-plugin {name: nvidia-device-plugin}}
      template:
        metadata: {labels: *device-plugin}
        spec:
          nodeSelector: &gpu-workers {eks.amazonaws.com/nodegroup: gpu-workers}
          priorityClassName: system-node-critical
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers: [{name: device-plugin, image: k8s-device-plugin}]
          volumes: [{name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}]
  - <<: *daemonset
    metadata: {name: dcgm-exporter, namespace: monitoring}
    spec:
      selector: {matchLabels: &dcgm-exporter {app.kubernetes.io/name: dcgm-exporter}}
      template:
        metadata: {labels: *dcgm-exporter}
        spec:
          nodeSelector: *gpu-workers
          priorityClassName: system-node-critical
          tolerations:
            - &control-plane {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
          containers: [{name: exporter, image: dcgm-exporter}]

  # DNS and storage
  - &deployment
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns, namespace: kube-system}
    spec:
      replicas: 2
      selector: {matchLabels: &kube-dns {k8s-app: kube-dns}}
      template:
        metadata: {labels: *kube-dns}
        spec:
          priorityClassName: system-cluster-critical
          tolerations: [*control-plane, &critical-addons {key: CriticalAddonsOnly, operator: Exists}]
          containers: [{name: coredns, image: coredns, resources: {requests: {cpu: 100m, memory: 70Mi}}}]
  - &service
    apiVersion: v1
    kind: Service
    metadata: {name: kube-dns, namespace: kube-system, labels: *kube-dns}
    spec: {selector: *kube-dns, ports: [{name: dns, port: 53, protocol: UDP}]}
  - <<: *deployment
    metadata: {name: ebs-csi-controller, namespace: kube-system}
    spec:
      replicas: 2
      selector: {matchLabels: &ebs-csi-controller {app: ebs-csi-controller}}
      template:
        metadata: {labels: *ebs-csi-controller}
        spec:
          priorityClassName: system-cluster-critical
          tolerations: [*critical-addons, {operator: Exists, effect: NoExecute, tolerationSeconds: 300}]
          containers:
            - {name: ebs-plugin, image: aws-ebs-csi-driver}
            - {name: csi-provisioner, image: csi-provisioner}
            - {name: csi-attacher, image: csi-attacher}

  # cert-manager and MOCO, which ship with no tolerations at all
  - <<: *deployment
    metadata:
      name: cert-manager
      namespace: cert-manager
      labels: &cert-manager {app: cert-manager, app.kubernetes.io/instance: cert-manager}
    spec:
      selector: {matchLabels: *cert-manager}
      template:
        metadata: {labels: *cert-manager}
        spec: {containers: [{name: controller, image: cert-manager-controller}]}
  - <<: *deployment
    metadata:
      name: cert-manager-cainjector
      namespace: cert-manager
      labels: &cainjector {<<: *cert-manager, app: cainjector}
    spec:
      selector: {matchLabels: *cainjector}
      template:
        metadata: {labels: *cainjector}
        spec: {containers: [{name: cainjector, image: cert-manager-cainjector}]}
  - <<: *deployment
    metadata: {name: cert-manager-webhook, namespace: cert-manager, labels: &webhook {<<: *cert-manager, app: webhook}}
    spec:
      selector: {matchLabels: *webhook}
      template:
        metadata: {labels: *webhook}
        spec: {containers: [{name: webhook, image: cert-manager-webhook}]}
  - <<: *service
    metadata: {name: cert-manager-webhook, namespace: cert-manager}
    spec: {selector: *webhook, ports: [{port: 443}]}
  - &webhook-configuration
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: cert-manager-webhook}
    webhooks:
      - <<: &fail-closed {failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1]}
        name: webhook.cert-manager.io
        clientConfig: {service: {name: cert-manager-webhook, namespace: cert-manager}}
        rules: [{apiGroups: [cert-manager.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*"]}]
  - <<: *deployment
    metadata: {name: moco-controller, namespace: moco-system}
    spec:
      replicas: 2
      selector: {matchLabels: &moco {app.kubernetes.io/name: moco}}
      template:
        metadata: {labels: *moco}
        spec: {containers: [{name: moco-controller, image: moco}]}
  - <<: *service
    metadata: {name: moco-webhook-service, namespace: moco-system}
    spec: {selector: *moco, ports: [{port: 443}]}
  - <<: *webhook-configuration
    metadata:
      name: moco-validating-webhook-configuration
      annotations: {cert-manager.io/inject-ca-from: moco-system/moco-serving-cert}
    webhooks:
      - <<: *fail-closed
        name: mysqlcluster.moco.cybozu.com
        clientConfig: {service: {name: moco-webhook-service, namespace: moco-system}}
        rules:
          - {apiGroups: [moco.cybozu.com], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [mysqlclusters]}

  # Slurm
  - &statefulset
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: slurm-login, namespace: tenant-slurm}
    spec:
      selector: {matchLabels: &login {app.kubernetes.io/name: slurm-login}}
      template:
        metadata: {labels: *login}
        spec:
          nodeSelector: {eks.amazonaws.com/nodegroup: cpu-control}
          tolerations: [*slurm-only]
          containers: [{name: sshd, image: slurm-login}]
  # Stands in for a NodeSet: one slurmd on each compute node, holding all its GPUs.
  - <<: *statefulset
    metadata: {name: slurm-gpu-workers, namespace: tenant-slurm}
    spec:
      replicas: 3
      podManagementPolicy: Parallel
      selector: {matchLabels: &slurmd {sunk.coreweave.com/nodeset: gpu-workers}}
      template:
        metadata: {labels: *slurmd}
        spec:
          nodeSelector: *gpu-workers
          tolerations: [{key: sunk.coreweave.com/lock, operator: Exists, effect: NoExecute}]
          containers: [{name: slurmd, image: slurmd, resources: {limits: {nvidia.com/gpu: "4"}}}]

  # An application, which the lock is meant to evict
  - <<: *deployment
    metadata: {name: notebook, namespace: research}
    spec:
      replicas: 2
      selector: {matchLabels: &notebook {app: notebook}}
      template:
        metadata: {labels: *notebook}
        spec: {containers: [{name: notebook, image: notebook, resources: {requests: {cpu: "2", memory: 4Gi}}}]}
