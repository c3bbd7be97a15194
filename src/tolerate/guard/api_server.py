"""The API server's own address, for the guard's pod. The cluster IP of the `kubernetes` Service needs kube-proxy."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

from tolerate.clients.proxy import Connection, connect
from tolerate.guard.tasks import log
from tolerate.kube.errors import InputError, TolerateError

_URL = re.compile(r"https://(?:\[([0-9a-f:.]+)\]|([a-z0-9][-a-z0-9.]*))(?::([0-9]{1,5}))?/?", re.ASCII | re.IGNORECASE)
_PROBE_SECONDS = 10


class ApiServer(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"https://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def parse_api_server(url: str) -> ApiServer:
    """No message repeats the URL, which may hold a password."""
    found = _URL.fullmatch(url)
    if not found or not 0 < int(found[3] or 443) < 65536:
        raise InputError("the address is not of the form https://HOST[:PORT]")
    return ApiServer(found[1] or found[2], int(found[3] or 443))


def api_server_in_kubeconfig(connection: Connection) -> ApiServer:
    """Contacts nothing. An error says why the kubeconfig has no address that would work in a pod."""
    try:
        clusters = connection.config().get("clusters")
    except TolerateError as error:
        raise InputError("kubectl cannot be run to read the kubeconfig") from error
    if not clusters:
        raise InputError("no kubeconfig names a cluster")
    cluster: dict[str, Any] = clusters[0]["cluster"]
    server = parse_api_server(cluster.get("server", ""))
    if _is_local(server.host):
        raise InputError(f"{server} is a loopback address")
    # A pod has none of these settings, and trusts only the cluster's own certificate authority.
    for setting in ("proxy-url", "tls-server-name", "insecure-skip-tls-verify"):
        if cluster.get(setting):
            raise InputError(f"it takes {setting} to reach {server}")
    if not cluster.keys() & {"certificate-authority", "certificate-authority-data"}:
        raise InputError(f"the certificate of {server} is not from the cluster's own authority")
    return server


def preferring(server: ApiServer, in_cluster: Connection) -> Connection:
    """Only the pod can tell whether the address is reachable and in the certificate. If not, it is no worse off."""
    settings = (("KUBERNETES_SERVICE_HOST", server.host), ("KUBERNETES_SERVICE_PORT", str(server.port)))
    direct = in_cluster._replace(environment=settings)
    try:
        with connect(direct._replace(timeout=_PROBE_SECONDS)) as api:
            api.request("GET", "/version")
    except TolerateError as error:
        log.warning(f"Using the kubernetes Service, which needs kube-proxy, since {server} failed. {error}")
        return in_cluster
    log.info(f"Using the API server at {server}.")
    return direct


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
