# Roles for people and pipelines that run tolerate. Nothing is bound: see docs/rbac.md.
apiVersion: v1
kind: List
items:
  # check, why, coverage, snapshot, verify --no-probe, and any --dry-run or --export.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: tolerate-reader
    rules:
      - &core
        apiGroups: [""]
        resources: [events, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, services]
        verbs: [get, list]
      - &quotas {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
      - &priorities {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
      - &apps
        apiGroups: [apps]
        resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets]
        verbs: [get, list]
      - &batch
        apiGroups: [batch]
        resources: [cronjobs, jobs]
        verbs: [get, list]
      - &webhooks
        apiGroups: [admissionregistration.k8s.io]
        resources:
          - mutatingwebhookconfigurations
          - validatingadmissionpolicies
          - validatingadmissionpolicybindings
          - validatingwebhookconfigurations
        verbs: [list]
      - &apiservices {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
      - &endpoints {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
      - &pools {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
      - &classes {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list]}
      - &autoclasses {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [list]}
      - &runtimes {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
      - &budgets {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
      - &bindings {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: [list]}
      - &drivers {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses], verbs: [list]}
      - apiGroups: [admissionregistration.k8s.io]
        resources: &policies [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
        verbs: [get]

  # All of the above, and fix, undo and spread.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: tolerate-fixer
    rules:
      - *core
      - *quotas
      - *priorities
      - *apps
      - *batch
      - *webhooks
      - *apiservices
      - *endpoints
      - *pools
      - *classes
      - *autoclasses
      - *runtimes
      - *budgets
      - *bindings
      - *drivers
      - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [patch]}
      - {apiGroups: [batch], resources: [cronjobs], verbs: [patch]}
      # A pod is only ever created as a dry run, to learn whether a rollout's pods would be admitted.
      - {apiGroups: [""], resources: [pods], verbs: [create, patch]}
      # For spread.
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
      # Remove this rule to allow only fix --no-policy.
      - {apiGroups: [admissionregistration.k8s.io], resources: *policies, verbs: [get, create, update, delete]}

  # Beside either: verify's exec and DNS probes.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: tolerate-prober
    rules:
      - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
