from tests.support.registry import (  # noqa: F401
    _locked_registry,
    _open_registry,
    docker_home,
    private_registry,
    registry,
    stand_in,
)
