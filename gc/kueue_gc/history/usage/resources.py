"""Tells the accelerators that people count from the other resources, by their names."""

import re
from collections.abc import Collection, Mapping

from kueue_gc.history.wording import is_in_bytes, resource_order

# These match nvidia.com/gpu, nvidia.com/mig-1g.5gb, google.com/tpu, aws.amazon.com/neuron, habana.ai/gaudi and others.
_ACCELERATOR = re.compile(r"gpu|(?<![a-z])(?:[tnxhid]pu|mlu|dcu|mig)(?![a-z])|neuron|gaudi|ascend", re.IGNORECASE)
# These count parts of an accelerator, such as nvidia.com/gpumem, nvidia.com/gpucores or aws.amazon.com/neuroncore.
_PART = re.compile(r"mem|core|percent|ratio|milli|share|tiles", re.IGNORECASE)
_NETWORK = re.compile(r"(?<![a-z])(?:efa|roce)|rdma|sriov|infiniband|hca|mlnx|mellanox|eni$|network", re.IGNORECASE)


def is_accelerator(resource: str) -> bool:
    """Says whether the resource counts whole GPUs or the like."""
    name = resource.rpartition("/")[2]
    return bool(_ACCELERATOR.search(resource)) and not _PART.search(name) and not _NETWORK.search(resource)


def lead_resource(resources: Collection[str], held: Mapping[str, float], byte_resources: Collection[str]) -> str:
    """Picks the most held accelerator. Failing that it picks a part of one, another device, or cpu, in that order."""

    def rank(name: str) -> tuple[object, ...]:
        is_counted = not (is_in_bytes(name, byte_resources) or _NETWORK.search(name) or "mem" in name)
        return (
            name not in held,
            not is_counted,
            not is_accelerator(name),
            not _ACCELERATOR.search(name),
            resource_order(name)[0],
            -held.get(name, 0),
            name,
        )

    return min(resources, key=rank)
