"""etcd, the API server, the controller manager and the scheduler, configured to stay on this machine."""

import json
import secrets
import socket
import time
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from ipaddress import ip_address
from pathlib import Path

import urllib3

from tolerate.clients.kube import CONNECTIONS, Api
from tolerate.kube.errors import TolerateError
from tolerate.sandbox import binaries
from tolerate.sandbox.binaries import NEEDS_EXTRA
from tolerate.sandbox.processes import Flags, Processes

_START_SECONDS = 120
# A controller creates it, so it shows that the controllers are at work.
_DEFAULT_ACCOUNT = "/api/v1/namespaces/default/serviceaccounts/default"
_SETTINGS = tomllib.loads((files(__package__) / "control_plane.toml").read_text("utf-8"))


class ControlPlane:
    def __init__(self, version: str, admission_policies: bool, flow_control: bool) -> None:
        self.minor = int(version.split(".")[1])
        policies = _policy_flags(self.minor) if admission_policies else {}
        self._extra_flags: Flags = {**policies, "enable-priority-and-fairness": flow_control}
        self.programs = binaries.control_plane(version)

    @contextmanager
    def running(self) -> Iterator[None]:
        with closing(Processes()) as self.processes, _reserved_port() as self._port:
            folder = self.processes.folder
            self.kubeconfig = folder / "admin.kubeconfig"
            self.audit_log = folder / "audit.log"
            self.etcd_socket = folder / _SETTINGS["etcd"]["listen-client-urls"].removeprefix("unix://")
            self.processes.start(self.programs / "etcd", _SETTINGS["etcd"])
            token = self._write_settings(folder)
            with urllib3.HTTPSConnectionPool(
                "127.0.0.1",
                self._port,
                ca_certs=str(folder / "server.crt"),
                headers={"Authorization": f"Bearer {token}"},
                maxsize=CONNECTIONS,
                timeout=60,
            ) as self._pool:
                self.api = Api(self._pool)
                self._start_api_server()
                self._start_controllers()
                yield

    def restart_api_server(self) -> None:
        # Left running, its clients would back off and act on stale caches for seconds.
        for name in ("kube-controller-manager", "kube-scheduler"):
            self.processes.kill(name)
        self.api.request("DELETE", _DEFAULT_ACCOUNT)
        self.processes.kill("kube-apiserver")
        self._start_api_server()
        self._start_controllers()

    def _start_controllers(self) -> None:
        controllers = "*,-serviceaccount-token,-root-ca-cert-publisher,-ttl"
        # The node lifecycle controller rewrites taints, but before 1.33 eviction needs its pod index.
        if self.minor >= 33:
            controllers += ",-nodelifecycle"
        flags = {**_SETTINGS["client"], **_SETTINGS["controller-manager"], "controllers": controllers}
        self.processes.start(self.programs / "kube-controller-manager", flags)
        self.processes.start(self.programs / "kube-scheduler", _SETTINGS["client"])
        self._wait_for(_DEFAULT_ACCOUNT)

    def _start_api_server(self) -> None:
        flags = {**_SETTINGS["api-server"], "secure-port": self._port, **self._extra_flags}
        self.processes.start(self.programs / "kube-apiserver", flags)
        self._wait_for("/readyz")

    def _wait_for(self, path: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.processes.check()
            with suppress(urllib3.exceptions.HTTPError):
                if self._pool.request("GET", path, retries=False, timeout=5).status == 200:
                    return
            time.sleep(0.05)
        raise TolerateError(f"The sandbox did not serve {path} within {_START_SECONDS} seconds.")

    def _write_settings(self, folder: Path) -> str:
        """Write what the servers and kubectl read, and return the sandbox's own token."""
        write_certificate(folder / "server.crt", folder / "server.key")
        (folder / "audit-policy.json").write_text(json.dumps(_SETTINGS["audit-policy"]))
        tokens = {user: secrets.token_hex() for user in ("admin", "sandbox")}
        lines = [f"{token},{user},{user},system:masters\n" for user, token in tokens.items()]
        (folder / "tokens.csv").write_text("".join(lines))
        server = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": f"{folder}/server.crt",
        }
        for user, token in tokens.items():
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "sandbox",
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
                "clusters": [{"name": "sandbox", "cluster": server}],
                "users": [{"name": user, "user": {"token": token}}],
            }
            (folder / f"{user}.kubeconfig").write_text(json.dumps(config))
        return tokens["sandbox"]


def _policy_flags(minor: int) -> Flags:
    if minor < 32:
        raise TolerateError("MutatingAdmissionPolicy needs Kubernetes 1.32 or later.")
    return {
        "feature-gates": "MutatingAdmissionPolicy=true",
        "runtime-config": f"admissionregistration.k8s.io/{'v1alpha1' if minor < 34 else 'v1beta1'}=true",
    }


@contextmanager
def _reserved_port() -> Iterator[int]:
    """A port that stays bound while the API server shares it, so nobody takes it, even during a restart."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        # Set only now, or the kernel might hand out a port that another sandbox is sharing.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        yield holder.getsockname()[1]


def write_certificate(certificate_file: Path, key_file: Path) -> None:
    """A key and its self-signed certificate for 127.0.0.1."""
    try:
        from cryptography import x509
        from cryptography.hazmat.primitives.asymmetric import ec
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
    except ImportError as error:
        raise TolerateError(NEEDS_EXTRA) from error

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=tolerate-sandbox")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, SHA256())
    )
    certificate_file.write_bytes(certificate.public_bytes(Encoding.PEM))
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
