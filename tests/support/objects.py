"""Terse builders of plain manifests, for the sandbox and for offline dumps alike.

A name is "name" or "namespace/name". Other keyword arguments are pod-spec fields, in snake_case or
camelCase, plus the shorthands of `pod_spec`. `spec=` adds to a workload's own spec.
"""

import re

LOCK = {"key": "sunk.coreweave.com/lock", "value": "true", "effect": "NoExecute"}
LOCK_TOLERATION = {"key": "sunk.coreweave.com/lock", "operator": "Exists", "effect": "NoExecute"}
EVERYTHING = {"operator": "Exists"}
COMPUTE = {"sunk.coreweave.com/nodeset": "workers"}
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def _fields(**fields):
    """The fields that are set, under their Kubernetes names."""
    return {
        re.sub(r"_(.)", lambda match: match[1].upper(), name): value
        for name, value in fields.items()
        if value is not None
    }


def _split(name):
    namespace, _, name = name.rpartition("/")
    return namespace or "default", name


def _reference(name):
    return dict(zip(("namespace", "name"), _split(name), strict=True))


def manifest(api_version, kind, name, *, namespaced=True, labels=None, annotations=None, **fields):
    identity = _reference(name) if namespaced else {"name": name}
    metadata = _fields(**identity, labels=labels, annotations=annotations)
    return _fields(api_version=api_version, kind=kind, metadata=metadata, **fields)


def taint(text):
    """From `key[=value]:Effect`."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return _fields(key=key, value=value or None, effect=effect)


def toleration(text="", seconds=None):
    """From `[key[=value]][:Effect]`: Equal with a value, otherwise Exists."""
    pair, _, effect = text.partition(":")
    key, equals, value = pair.partition("=")
    return _fields(
        key=key or None,
        operator="Equal" if equals else "Exists",
        value=value or None,
        effect=effect or None,
        toleration_seconds=seconds,
    )


def _parsed(parse, entries):
    return entries and [parse(entry) if isinstance(entry, str) else entry for entry in entries]


def namespace(name, **metadata):
    return manifest("v1", "Namespace", name, namespaced=False, **metadata)


def node(name, *, labels=None, taints=None, cpu=16, memory="64Gi", pods=110, resources=None, ready=True, **spec):
    room = {key: str(amount) for key, amount in {"cpu": cpu, "memory": memory, "pods": pods}.items()}
    room |= resources or {}
    return manifest(
        "v1",
        "Node",
        name,
        namespaced=False,
        labels={HOSTNAME: name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", **(labels or {})},
        spec=_fields(taints=_parsed(taint, taints), **spec),
        status={
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    )


def container(name="main", *, image="app", requests=None, host_ports=(), **fields):
    # The API server wants a limit beside the request for an extended resource.
    limits = {key: amount for key, amount in (requests or {}).items() if "/" in key}
    return _fields(
        name=name,
        image=image,
        resources=requests and _fields(requests=requests, limits=limits or None),
        ports=[{"containerPort": port, "hostPort": port} for port in host_ports] or None,
    ) | _fields(**fields)


def pod_spec(*, image="app", requests=None, host_ports=(), host_paths=(), claims=(), tolerations=None, **fields):
    """A toleration may be given as the text that `toleration` takes."""
    volumes = [{"name": f"host-{n}", "hostPath": {"path": path}} for n, path in enumerate(host_paths)]
    volumes += [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    return _fields(
        containers=[container(image=image, requests=requests, host_ports=host_ports)],
        volumes=volumes or None,
        tolerations=_parsed(toleration, tolerations),
    ) | _fields(**fields)


def pod(name, *, labels=None, annotations=None, owner=None, phase=None, **fields):
    """`owner` (a manifest) and `phase` are for dumps. By default a bound pod is Running and Ready."""
    phase = phase or ("Running" if fields.get("node_name") or fields.get("nodeName") else "Pending")
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
    built = manifest("v1", "Pod", name, labels=labels, annotations=annotations, spec=pod_spec(**fields))
    return (owned_by(owner, built) if owner else built) | {"status": status}


def owned_by(owner, item):
    """`item` under `owner`'s control. An owner that has no uid is given one."""
    metadata = owner["metadata"]
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": metadata["name"],
        "uid": metadata.setdefault("uid", f"{owner['kind']}-{metadata.get('namespace')}-{metadata['name']}"),
        "controller": True,
    }
    return item | {"metadata": item["metadata"] | {"ownerReferences": [reference]}}


def with_pods(workload, *nodes):
    """For dumps: the workload, any ReplicaSet, and a pod on each node (None for a Pending one)."""
    name = "{namespace}/{name}".format_map(workload["metadata"])
    template = workload["spec"]["template"]
    owners = [workload]
    if workload["kind"] == "Deployment":
        spec = {key: workload["spec"][key] for key in ("replicas", "selector", "template")}
        owners.append(owned_by(workload, manifest("apps/v1", "ReplicaSet", f"{name}-1", spec=spec)))
    labels = template["metadata"]["labels"]
    return owners + [
        pod(f"{name}-{n}", labels=labels, owner=owners[-1], **template["spec"], node_name=node_name)
        for n, node_name in enumerate(nodes)
    ]


def _workload(api_version, kind, name, own, *, labels=None, annotations=None, spec=None, **fields):
    """The workload and its pods are labelled `app: <name>`, besides `labels`."""
    selector = {"app": _split(name)[1]}
    labels = selector | (labels or {})
    own = own | {"template": {"metadata": {"labels": labels}, "spec": pod_spec(**fields)}}
    if api_version == "apps/v1":
        own["selector"] = {"matchLabels": {"app": labels["app"]}}
    return manifest(api_version, kind, name, labels=labels, annotations=annotations, spec=own | (spec or {}))


def deployment(name, replicas=1, **fields):
    return _workload("apps/v1", "Deployment", name, {"replicas": replicas}, **fields)


def replicaset(name, replicas=1, **fields):
    return _workload("apps/v1", "ReplicaSet", name, {"replicas": replicas}, **fields)


def statefulset(name, replicas=1, **fields):
    own = {"replicas": replicas, "serviceName": _split(name)[1]}
    return _workload("apps/v1", "StatefulSet", name, own, **fields)


def daemonset(name, **fields):
    return _workload("apps/v1", "DaemonSet", name, {}, **fields)


def job(name, **fields):
    return _workload("batch/v1", "Job", name, {}, **{"restart_policy": "Never", **fields})


def cronjob(name, schedule="0 0 29 2 *", *, spec=None, **fields):
    each = job(name, **fields)
    own = {"schedule": schedule, "jobTemplate": {"spec": each["spec"]}}
    return each | {"kind": "CronJob", "spec": own | (spec or {})}


def service(name, *, port=443, selector=None, labels=None, **spec):
    """Selects the workload of the same name, unless told otherwise."""
    selector = {"app": _split(name)[1]} if selector is None else selector
    spec = _fields(selector=selector, ports=[{"port": port}]) | _fields(**spec)
    return manifest("v1", "Service", name, labels=labels, spec=spec)


def cluster_dns(name="kube-system/coredns", replicas=2, **fields):
    """A Deployment, and the Service that makes it the cluster's DNS."""
    return [deployment(name, replicas, **fields), service(name, port=53, labels={"k8s-app": "kube-dns"})]


def webhook(service, *, resources=("widgets",), operations=("CREATE",), mutating=False, name=None, **fields):
    """A configuration with one fail-closed webhook. In the sandbox a Service never answers it."""
    name = name or _split(service)[1]
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [*operations], "resources": [*resources]}
    hook = _fields(
        name=f"{name}.example.com",
        client_config={"service": _reference(service)},
        rules=[rule],
        failure_policy="Fail",
        side_effects="None",
        admission_review_versions=["v1"],
    ) | _fields(**fields)
    kind = f"{'Mutating' if mutating else 'Validating'}WebhookConfiguration"
    return manifest("admissionregistration.k8s.io/v1", kind, name, namespaced=False, webhooks=[hook])


def apiservice(service, group="metrics.example.com"):
    spec = _fields(
        service=_reference(service),
        group=group,
        version="v1",
        group_priority_minimum=100,
        version_priority=100,
    )
    return manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", namespaced=False, spec=spec)


def node_terms(labels):
    """A node selector that requires each label to have its value, or one of a list of values."""
    expressions = [
        {"key": key, "operator": "In", "values": [values] if isinstance(values, str) else values}
        for key, values in labels.items()
    ]
    return {"nodeSelectorTerms": [{"matchExpressions": expressions}]}


def node_affinity(labels):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": node_terms(labels)}}


def pod_affinity(app, topology=HOSTNAME):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology}
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def anti_affinity(app, topology=HOSTNAME):
    return {"podAntiAffinity": pod_affinity(app, topology)["podAffinity"]}


def spread(app, topology=HOSTNAME, max_skew=1, **fields):
    """One hard entry of `topology_spread_constraints`."""
    return _fields(
        label_selector={"matchLabels": {"app": app}},
        topology_key=topology,
        max_skew=max_skew,
        when_unsatisfiable="DoNotSchedule",
    ) | _fields(**fields)


def pv(name, node_labels=None):
    spec = _fields(
        capacity={"storage": "1Gi"},
        access_modes=["ReadWriteOnce"],
        csi={"driver": "disk.example.com", "volumeHandle": name},
        node_affinity=node_labels and {"required": node_terms(node_labels)},
    )
    return manifest("v1", "PersistentVolume", name, namespaced=False, spec=spec)


def pvc(name, volume=None, **spec):
    spec = _fields(
        access_modes=["ReadWriteOnce"], resources={"requests": {"storage": "1Gi"}}, volume_name=volume, **spec
    )
    status = {"phase": "Bound" if volume else "Pending"}
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec, status=status)


def rights(user, *rules):
    """A ClusterRole and its binding to `user`, for `--as`. A rule is (verbs, resources), in any group."""
    api, role = "rbac.authorization.k8s.io/v1", f"rights-of-{user}"
    rules = [{"apiGroups": ["*"], "verbs": [*verbs], "resources": [*resources]} for verbs, resources in rules]
    binding = {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]}
    return [
        manifest(api, "ClusterRole", role, namespaced=False, rules=rules),
        manifest(api, "ClusterRoleBinding", role, namespaced=False, **binding),
    ]


def vouching(*namespaces):
    """A ClusterRoleBinding that vouches for whatever runs under these namespaces' default accounts."""
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": name} for name in namespaces]
    role = {"kind": "ClusterRole", "name": "system:discovery"}
    name = f"vouching-{'-'.join(namespaces)}"
    api = "rbac.authorization.k8s.io/v1"
    return manifest(api, "ClusterRoleBinding", name, namespaced=False, role_ref=role, subjects=subjects)


def look_alikes(namespace):
    """Five ways in which a tenant can copy a role's signs."""
    return [
        daemonset(f"{namespace}/daemon"),
        deployment(f"{namespace}/priority", priority_class_name="system-cluster-critical"),
        deployment(f"{namespace}/image", image="miner/csi-provisioner"),
        deployment(f"{namespace}/scaler", image="karpenter/controller"),
        cluster_dns(f"{namespace}/dns", 1),
    ]


def flatten(items):
    """Manifests out of any nesting of lists."""
    for item in items:
        yield from [item] if isinstance(item, dict) else flatten(item)
