"""The images that the nodes run. They reach no registry, so each is built here."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.nodes.harness.archives import Image
from tests.nodes.harness.programs import LIBRARIES
from tolerate.sandbox import binaries

CHECKOUT = Path(__file__).parents[3]


def pause(image, programs):
    image.add_program(programs.debian / "bin/busybox", "sleep")
    image.save(Entrypoint=["/bin/sleep", "inf"])


def busybox(image, programs):
    program = programs.debian / "bin/busybox"
    image.add_program(program, *subprocess.check_output([program, "--list"], text=True).split())
    image.save(Env=["PATH=/bin"])


def getent(image, _programs):
    """Like a slim Debian image, it has no nslookup."""
    for name in ("getent", "sleep", "true"):
        image.add_program(Path(shutil.which(name)))
    (image.root / "etc/nsswitch.conf").write_text("hosts: dns\n")
    image.save(Env=["PATH=/bin"])


def coredns(image, programs):
    image.add_program(programs.coredns)
    image.save(Entrypoint=["/bin/coredns"])


def kube_proxy(image, programs):
    image.add_program(programs.node / "kube-proxy")
    image.add_program(programs.debian / "usr/sbin/xtables-nft-multi", "iptables", "iptables-restore", "iptables-save")
    extensions = shutil.copytree(programs.debian / LIBRARIES / "xtables", image.root / LIBRARIES / "xtables")
    image.add_libraries_of(*extensions.iterdir())
    image.save(Env=["PATH=/bin"], Entrypoint=["kube-proxy"])


def tolerate(image, _programs):
    """The Dockerfile's steps, on a base that has this Python and nothing else: not even a shell."""
    dockerfile = (CHECKOUT / "Dockerfile").read_text()

    def instruction(name):
        return re.findall(rf"(?m)^{name} ?(.*)", dockerfile)

    [kubectl_version] = instruction("ARG KUBECTL_VERSION=")
    image.add_program(binaries.program("kubectl", kubectl_version, "kubernetes-client"), folder="usr/local/bin")
    packages = _add_python(image)

    for *sources, target in (line.split() for line in instruction("COPY") if not line.startswith("--from")):
        for source in sources:
            if (CHECKOUT / source).is_dir():
                shutil.copytree(CHECKOUT / source, image.root / target.lstrip("/"))
            else:
                image.add(CHECKOUT / source, f"{target.strip('/')}/{source}")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", packages, image.root / "source"]
    subprocess.run(pip, check=True)
    shutil.rmtree(image.root / "source")
    image.add_libraries_of(*packages.rglob("*.so"))
    for script in (packages / "bin").iterdir():
        body = script.read_text().partition("\n")[2]
        (image.root / "usr/local/bin" / script.name).write_text(f"#!/usr/local/bin/python\n{body}")

    [user], [entrypoint] = instruction("USER"), instruction("ENTRYPOINT")
    environment = ["PATH=/usr/local/bin", *" ".join(instruction("ENV")).split()]
    image.save(Env=environment, User=user, Entrypoint=json.loads(entrypoint))


def _add_python(image):
    """Returns the folder for its packages."""
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    image.add_program(python, "python", folder="usr/local/bin")
    unused = shutil.ignore_patterns("site-packages", "test", "config-*", "__pycache__")
    copy = shutil.copytree(library, image.root / "usr/local/lib" / library.name, ignore=unused)
    image.add_libraries_of(*copy.glob("lib-dynload/*.so"))
    return copy / "site-packages"


def build_images(folder, programs):
    def build(recipe):
        recipe(Image(folder, recipe.__name__.replace("_", "-"), programs), programs)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, (tolerate, pause, busybox, getent, coredns, kube_proxy)))
