"""Programs from conda-forge, fetched on first use into the user's cache."""

import asyncio
import fcntl
import os
import shutil
from pathlib import Path

from tolerate.clients.folders import cache_folder
from tolerate.kube.errors import TolerateError

DEFAULT_VERSION = "1.34.3"
OLDEST_VERSION = "1.29.4"
NEEDS_EXTRA = "The sandbox needs more packages. Install them with: pip install 'kubectl-tolerate[sandbox]'"
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def control_plane(version: str = DEFAULT_VERSION) -> Path:
    """The folder that holds etcd, the three Kubernetes servers and kubectl."""
    if not (assets := os.environ.get("KUBEBUILDER_ASSETS")):
        specs = [f"kubernetes-server =={version}", f"kubernetes-client =={version}", "etcd"]
        return _install(f"kubernetes-{version}", specs)
    if missing := [name for name in _CONTROL_PLANE if not shutil.which(name, path=assets)]:
        raise TolerateError(f"KUBEBUILDER_ASSETS ({assets}) lacks {', '.join(missing)}. Add them, or unset it.")
    return Path(assets).resolve()


def program(name: str, version: str, package: str | None = None) -> Path:
    """One executable, as in `program("helm", "3.19", "kubernetes-helm")`. `version` may be a prefix."""
    package = package or name
    return _install(f"{package}-{version}", [f"{package} {version}.*"]) / name


def _install(name: str, specs: list[str]) -> Path:
    cache = cache_folder()
    prefix = cache / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_fetch(specs, prefix, cache / "downloads"))
                complete.touch()
    except ImportError as error:
        raise TolerateError(NEEDS_EXTRA) from error
    except Exception as error:  # rattler's errors have no common base.
        reason = " ".join(str(error).split())
        raise TolerateError(f"Cannot fetch {name} from conda-forge into {cache}: {reason}") from error
    return prefix / "bin"


async def _fetch(specs: list[str], prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
