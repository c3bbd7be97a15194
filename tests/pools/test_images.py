"""`--inspect-images`, against a real registry."""

import json

from tests.support import objects as o
from tests.support.migration import OLD, ON_OLD, ec2

GROUP = {"nodegroupName": "arm", "amiType": "AL2023_ARM_64_STANDARD", "instanceTypes": ["m6g.large"]}
ARM = json.dumps({"nodegroup": GROUP})


def checked(tolerate, dump, images, *flags):
    workloads = [o.with_pods(o.deployment(name, image=image), "old") for name, image in images.items()]
    path = dump(ec2("old", **ON_OLD), workloads)
    return tolerate("check", "--remove", OLD, "--add", "-", "-f", path, "-o", "json", *flags, stdin=ARM)


def test_only_an_image_known_to_lack_the_platform_is_an_error(tolerate, dump, registry, private_registry):
    images = {
        "intel": registry.push("preflight/intel:1", "linux/amd64"),
        "both": registry.push("preflight/both:1", "linux/amd64", "linux/arm64"),
        "missing": f"{registry.host}/preflight/missing:1",
        "private": private_registry.push("preflight/private:1", "linux/amd64"),
    }
    result = checked(tolerate, dump, images, "--inspect-images")
    failing, unverified = (each for each in result.json["findings"] if "architecture" in each["code"])
    assert (result.code, failing["code"], failing["subject"]) == (
        1,
        "image-lacks-architecture",
        "Deployment/default/intel",
    )
    assert "kubernetes.io/arch: amd64" in failing["remedy"]["text"]
    assert unverified["evidence"][0].endswith("Deployment/default/missing and Deployment/default/private")
    assert checked(tolerate, dump, {"both": images["both"]}, "--inspect-images").code == 0


def test_without_the_flag_no_registry_is_contacted(tolerate, dump, stand_in):
    server = stand_in(lambda request: (404, {}, b""))
    assert (checked(tolerate, dump, {"web": f"{server.host}/web:1"}).code, server.requests) == (3, [])
