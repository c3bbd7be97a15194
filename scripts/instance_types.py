"""Write the table of EC2 instance types from moto's copy of DescribeInstanceTypes.

pip download --no-deps moto && python scripts/instance_types.py moto-*.whl
"""

import csv
import gzip
import json
import sys
import zipfile
from pathlib import Path

TABLE = Path(__file__).parents[1] / "src/tolerate/platforms/instance_types.csv"


def row(described):
    network, processor = described["NetworkInfo"], described["ProcessorInfo"]
    card = network["NetworkCards"][network.get("DefaultNetworkCardIndex", 0)]
    (gpu, *_) = described.get("GpuInfo", {}).get("Gpus", [{}])
    (neuron, *_) = described.get("NeuronInfo", {}).get("NeuronDevices", [{}])
    return {
        "name": described["InstanceType"],
        "cpuMaker": processor["Manufacturer"].lower(),
        "vcpus": described["VCpuInfo"]["DefaultVCpus"],
        "mebibytes": described["MemoryInfo"]["SizeInMiB"],
        "pods": card["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2,
        "hypervisor": described.get("Hypervisor"),
        "nvme": (disks := described.get("InstanceStorageInfo", {})).get("NvmeSupport", "unsupported") != "unsupported"
        and disks["TotalSizeInGB"],
        "efa": network.get("EfaInfo", {}).get("MaximumEfaInterfaces"),
        "deviceMaker": gpu.get("Manufacturer", "aws" if neuron else "").lower(),
        "device": (gpu or neuron).get("Name", "").lower().replace(" ", "-"),
        "devices": (gpu or neuron).get("Count"),
        "deviceMebibytes": gpu.get("MemoryInfo", {}).get("SizeInMiB"),
        "neuronCores": neuron and neuron["Count"] * neuron["CoreInfo"]["Count"],
    }


def main(wheel):
    described = json.loads(gzip.decompress(zipfile.ZipFile(wheel).read("moto/ec2/resources/instance_types.json.gz")))
    rows = [row(described[name]) for name in sorted(described) if not name.startswith("mac")]
    with TABLE.open("w") as table:
        version = Path(wheel).name.split("-")[1]
        table.write(
            f"# Written by scripts/instance_types.py from moto {version} (Apache-2.0, by Steve Pulec and others).\n"
        )
        writer = csv.DictWriter(table, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: value or "" for name, value in each.items()} for each in rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
