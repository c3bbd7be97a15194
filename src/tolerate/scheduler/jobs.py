"""What the Job controller makes of a pod that is evicted."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from tolerate.kube.controllers import Job, PodFailureRule
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload

# Those of a process that SIGTERM, or after it SIGKILL, ends.
_EXIT_CODES = (143, 137)
_DEFAULT_BACKOFF_LIMIT = 6


class Effect(Enum):
    IGNORED = auto()
    COUNTED = auto()
    INDEX_FAILS = auto()
    JOB_FAILS = auto()


class Failure(NamedTuple):
    effect: Effect
    # Why the pod is not replaced.
    reason: str = ""


def on_eviction(job: Job, pod: Pod, counted: int, failed_indexes: int) -> Failure:
    """`counted` and `failed_indexes` are what earlier evictions have added to the Job's status."""
    spec, actions = job.spec, {_action(job, code) for code in _EXIT_CODES}
    if "FailJob" in actions:
        return Failure(Effect.JOB_FAILS, "a rule of the Job's podFailurePolicy fails it for an eviction")
    ending = spec.completions is None and job.status.succeeded
    left_out = "a Job with no completions makes no more pods once one has succeeded" if ending else ""
    if actions == {"Ignore"}:
        return Failure(Effect.IGNORED, left_out)
    per_index, limit = spec.backoff_limit_per_index, spec.backoff_limit
    if limit is None and per_index is None:
        limit = _DEFAULT_BACKOFF_LIMIT
    if limit is not None and job.status.failed + counted >= limit:
        return Failure(Effect.JOB_FAILS, f"evictions count as failures, and pass the Job's backoffLimit of {limit}")
    earlier = pod.metadata.known_annotations.index_failures
    if per_index is None or ("FailIndex" not in actions and _number(earlier) < per_index):
        return Failure(Effect.COUNTED, left_out)
    most = spec.max_failed_indexes
    if most is not None and _count(job.status.failed_indexes) + failed_indexes >= most:
        return Failure(
            Effect.JOB_FAILS, f"the eviction fails its index, and passes the Job's maxFailedIndexes of {most}"
        )
    rule = "podFailurePolicy" if "FailIndex" in actions else f"backoffLimitPerIndex of {per_index}"
    return Failure(Effect.INDEX_FAILS, f"the eviction fails its index, by the Job's {rule}")


def job_lacks_pods(workload: Workload) -> bool:
    """One of its Jobs runs fewer pods than it would."""
    running = Counter(id(workload.controller_of(pod)) for pod in workload.pods)
    jobs = (each for each in (workload.controller, *workload.children) if isinstance(each, Job))
    return any(running[id(job)] < _wanted(job) for job in jobs if not (job.ended or job.spec.suspend))


def _wanted(job: Job) -> int:
    spec, done = job.spec, job.status.succeeded
    if spec.completions is None:
        return 0 if done else spec.parallelism
    return min(spec.parallelism, spec.completions - done)


def awaits_termination(job: Job) -> bool:
    """It replaces a pod only once that has ended."""
    return job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy is not None


def _action(job: Job, exit_code: int) -> str:
    """Mirrors `matchPodFailurePolicy`."""
    rules = job.spec.pod_failure_policy.rules if job.spec.pod_failure_policy else ()
    return next((rule.action for rule in rules if _matches(rule, exit_code)), "Count")


def _matches(rule: PodFailureRule, exit_code: int) -> bool:
    if codes := rule.on_exit_codes:
        return (exit_code in codes.values) == (codes.operator == "In")
    return any((each.type, each.status or "True") == ("DisruptionTarget", "True") for each in rule.on_pod_conditions)


def _count(indexes: str) -> int:
    """Of a list such as `1,3-5`."""
    ranges = (part.split("-") for part in indexes.split(",") if part)
    return sum(_number(ends[-1]) - _number(ends[0]) + 1 for ends in ranges)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 0
