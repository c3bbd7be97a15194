import pytest

from tests.support.guards import Guard


@pytest.fixture
def guard(cluster, tmp_path):
    """Start a guard with these arguments, and return once it is watching."""
    started = []

    def start(*arguments, **options):
        started.append(Guard(cluster.tolerate, tmp_path / f"guard-{len(started)}.log", *arguments, **options))
        return started[-1].wait_to_watch()

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        print(each.log)
        assert "Traceback" not in each.log
