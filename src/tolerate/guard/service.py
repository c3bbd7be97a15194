"""The guard, put together."""

from functools import partial
from threading import Event

from tolerate.clients.kube import Api
from tolerate.guard import metrics
from tolerate.guard.events import Events
from tolerate.guard.informer import Informer
from tolerate.guard.metrics import Address, serving
from tolerate.guard.reconciler import Reconciler
from tolerate.guard.recorder import Recorder
from tolerate.guard.scope import Orders, Scope
from tolerate.guard.tasks import Tasks, log
from tolerate.kube.base import Ref
from tolerate.kube.references import matches
from tolerate.kube.snapshot import Snapshot

# A restart cures nothing while the API server is down, and it wipes what the guard has seen.
_UNHEALTHY_AFTER = 300
_FLUSH_SECONDS = 3


def guard(api: Api, orders: Orders, address: Address | None, stop: Event) -> None:
    """Runs until `stop` is set."""
    informer, tasks, started = Informer(api), Tasks(stop), Event()

    def ready() -> bool:
        return started.is_set() and not informer.out_of_touch()

    metrics.IN_TOUCH.set_function(ready)
    with serving(address, {"/readyz": ready, "/healthz": lambda: informer.out_of_touch() < _UNHEALTHY_AFTER}) as url:
        log.info(f"Serving /metrics, /healthz and /readyz on {url}")
        informer.load(stop)
        if stop.is_set():
            log.info("Stopped.")
            return
        scope, events = _take_up(orders, informer.snapshot()), Events(api, tasks)
        reconciler, recorder = Reconciler(api, informer, scope, events, tasks), Recorder(informer, events)
        informer.follow(tasks, reconciler.notice, recorder.notice)
        recording = tasks.start(partial(recorder.run, stop))
        started.set()
        log.info("Watching.")
        reconciler.run()
        recording.join()
        events.flush(_FLUSH_SECONDS)
    if tasks.fault:
        raise tasks.fault
    log.info("Stopped.")


def _take_up(orders: Orders, start: Snapshot) -> Scope:
    scope = Scope(orders, start)
    for sentence in scope.scenario(start).scope:
        log.info(sentence)
    for taint in orders.taints:
        namespaces = sorted(name for name, taints in scope.taints_in.items() if taint in taints)
        log.info(f"Guarding {taint} in {', '.join(namespaces)}.")
    # These may come later, so a slip in a name cannot be an error.
    absent = [Ref("Namespace", "", name) for name in orders.namespaces if name not in start.namespaces]
    named = (*orders.exclude, *orders.include)
    for ref in (*absent, *(each for each in named if not any(matches(ref, each) for ref in start.workloads))):
        log.warning(f"{ref} was named, but does not exist just now.")
    return scope
