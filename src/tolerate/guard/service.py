"""The guard, put together."""

from functools import partial
from threading import Event

from tolerate.clients.kube import Api
from tolerate.guard import metrics
from tolerate.guard.duty import Duty, Orders
from tolerate.guard.events import Events
from tolerate.guard.keeper import Keeper
from tolerate.guard.mirror import Mirror
from tolerate.guard.recorder import Recorder
from tolerate.guard.server import Address, serving
from tolerate.guard.tasks import Tasks, log
from tolerate.model.base import Ref
from tolerate.model.references import matches
from tolerate.model.snapshot import Snapshot

# A restart cures nothing while the API server is down, and it wipes what the guard has seen.
_UNHEALTHY_AFTER = 300
_FLUSH_SECONDS = 3


def guard(api: Api, orders: Orders, address: Address | None, stop: Event) -> None:
    """Runs until `stop` is set."""
    mirror, tasks, started = Mirror(api), Tasks(stop), Event()

    def ready() -> bool:
        return started.is_set() and not mirror.out_of_touch()

    metrics.IN_TOUCH.set_function(ready)
    with serving(address, {"/readyz": ready, "/healthz": lambda: mirror.out_of_touch() < _UNHEALTHY_AFTER}) as url:
        log.info(f"Serving /metrics, /healthz and /readyz on {url}")
        mirror.load(stop)
        if stop.is_set():
            log.info("Stopped.")
            return
        duty, events = _take_up(orders, mirror.snapshot()), Events(api, tasks)
        keeper, recorder = Keeper(api, mirror, duty, events, tasks), Recorder(mirror, events)
        mirror.follow(tasks, keeper.notice, recorder.notice)
        recording = tasks.start(partial(recorder.run, stop))
        started.set()
        log.info("Watching.")
        keeper.run()
        recording.join()
        events.flush(_FLUSH_SECONDS)
    if tasks.fault:
        raise tasks.fault
    log.info("Stopped.")


def _take_up(orders: Orders, start: Snapshot) -> Duty:
    duty = Duty(orders, start)
    for sentence in duty.scenario(start).scope:
        log.info(sentence)
    for taint in orders.taints:
        namespaces = sorted(name for name, taints in duty.taints_in.items() if taint in taints)
        log.info(f"Guarding {taint} in {', '.join(namespaces)}.")
    # These may come later, so a slip in a name cannot be an error.
    absent = [Ref("Namespace", "", name) for name in orders.namespaces if name not in start.namespaces]
    named = (*orders.exclude, *orders.include)
    for ref in (*absent, *(each for each in named if not any(matches(ref, each) for ref in start.workloads))):
        log.warning(f"{ref} was named, but does not exist just now.")
    return duty
