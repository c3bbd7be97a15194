"""`check` of a change, in process, with the parts of its report that tests go by."""

import json

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.schemas import schema_errors


class Checked:
    def __init__(self, result):
        assert result.code != 2, result.stderr
        self.code, self.report = result.code, result.json
        self.verdict, self.drain, self.unseen = (self.report[key] for key in ("verdict", "drain", "unseen"))
        self.codes = [finding["code"] for finding in self.report["findings"]]
        self.words = json.dumps([self.report["findings"], self.drain, self.unseen, self.report["scope"]])

    def __getitem__(self, name):
        return next(each for each in self.report["workloads"] if each["ref"].endswith(f"/{name}"))

    def fate(self, name="w"):
        return self[name]["outcome"], self[name]["stranded"]

    def finding(self, code):
        return next(each for each in self.report["findings"] if each["code"] == code)


def checker(dump):
    def check(flags, *objects, add=None):
        added = ["--add", dump(add, name="pool.json", complete=False)] if add else []
        result = ask("check", *flags.split(), *added, "-f", dump(objects), "--assume-complete", "-o", "json")
        return Checked(result)

    return check


def fits_schema(checked):
    return schema_errors("check", checked.report) == []


def w(*nodes, name="w", kind=o.deployment, cpu=None, **fields):
    """A workload with a pod on each of these nodes."""
    replicas = {"replicas": len(nodes)} if kind in (o.deployment, o.statefulset) else {}
    return o.with_pods(kind(name, **replicas, **({"requests": {"cpu": cpu}} if cpu else {}), **fields), *nodes)


def budget(name="b", app="w", *, status=None, generation=None, **spec):
    built = o.manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app}}, **spec}
    )
    built["metadata"] |= {"generation": generation} if generation else {}
    return built | ({"status": status} if status else {})


def changed(objects, *, at=-1, metadata=None, spec=None, status=None):
    """With these fields of one of them changed, by default of the last pod."""
    item = objects[at]
    for part, fields in (("metadata", metadata), ("spec", spec), ("status", status)):
        item[part] = item.get(part, {}) | (fields or {})
    return objects


def unready(objects, at=-1):
    return changed(objects, at=at, status={"conditions": [{"type": "Ready", "status": "False"}]})


def policy(resource, operation="CREATE", action="Deny", excluded=None):
    """A ValidatingAdmissionPolicy and its binding."""
    rules = {
        key: [{"apiGroups": [""], "operations": [operation], "resources": [name]}]
        for key, name in (("resourceRules", resource), ("excludeResourceRules", excluded))
        if name
    }
    specs = {"": {"matchConstraints": rules}, "Binding": {"policyName": "p", "validationActions": [action]}}
    api, kind = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
    return [o.manifest(api, kind + part, "p", namespaced=False, spec=spec) for part, spec in specs.items()]
