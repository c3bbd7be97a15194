# What uses the cluster: a look-up loop on each node, and SUNK's login pod. They outlast every taint.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {namespace: default, name: lookups-gpu-1}
  spec:
    nodeName: gpu-1
    tolerations: &all [{operator: Exists}]
    containers: &loop
    - name: loop
      image: localhost/busybox:test
      command:
      - sh
      - -c
      # One packet for each look-up, so that a retry hides no failure.
      - |
        while sleep 0.05; do
          case $(nslookup -type=a -retry=1 -timeout=2 kubernetes.default.svc.cluster.local 2>&1) in
            *"Address: 10.96.0.1") echo answered ;;
            *) echo failed ;;
          esac
        done
- apiVersion: v1
  kind: Pod
  metadata: {namespace: default, name: lookups-gpu-2}
  spec: {nodeName: gpu-2, tolerations: *all, containers: *loop}

- {apiVersion: v1, kind: Namespace, metadata: {name: tenant-slurm}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {namespace: tenant-slurm, name: slurm-login}
  spec:
    selector: {matchLabels: {app: login}}
    template:
      metadata: {labels: {app: login}}
      spec:
        tolerations: [{key: sunk.coreweave.com/lock, operator: Exists}]
        containers:
        - {name: sshd, image: "localhost/busybox:test", command: [sleep, inf]}
        - {name: getent, image: "localhost/getent:test", command: [sleep, inf]}
