"""What the guard counts. No label names a pod or a node, so the number of series stays flat."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_PREFIX = "tolerate_guard"

REPAIRS = Counter("repairs", "Repairs, by result.", ["result"], _PREFIX, registry=REGISTRY)
REPAIR_SECONDS = Histogram("repair_seconds", "From seeing a workload to patching it.", (), _PREFIX, registry=REGISTRY)
UNPROTECTED = Gauge("unprotected_workloads", "Workloads that wait for a repair.", ["cause"], _PREFIX, registry=REGISTRY)
SURVEYS = Counter("surveys", "Plans of the whole cluster.", (), _PREFIX, registry=REGISTRY)
EVICTIONS = Counter("evictions", "Pods evicted, by the taint's key.", ["key"], _PREFIX, registry=REGISTRY)
TAINT_CHANGES = Counter("taint_changes", "TaintSet added and removed.", ["key", "change"], _PREFIX, registry=REGISTRY)
LISTS = Counter("lists", "Full listings: the first, and one for each lost watch.", ["kind"], _PREFIX, registry=REGISTRY)
EVENTS_LOST = Counter("events_lost", "Events that could not be written.", (), _PREFIX, registry=REGISTRY)
IN_TOUCH = Gauge("in_touch", "1 while every watch is up.", (), _PREFIX, registry=REGISTRY)

# So that the first failure shows as an increase.
for _result in ("patched", "failed"):
    REPAIRS.labels(_result)
