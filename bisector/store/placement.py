"""Which node can run what."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    """What a bisection asks of a node. `hardware` is set by its first trial."""

    gpus: int
    data_sets: str
    one_node: bool
    hardware: str | None


@dataclass(frozen=True)
class Node:
    name: str
    slots: int
    cpus: int
    processor: str
    sandbox: str
    devices: tuple[str, ...] = ("cpu",)
    gpus: int = 0
    gpu_model: str = ""
    driver: str = ""
    data_sets: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    cache_bytes: int = 0

    def hardware(self, needs: Needs) -> str:
        """Trials of a bisection stay on one kind, so that another card is never read as a regression."""
        kind = f"{self.gpu_model}, driver {self.driver}" if needs.gpus else self.processor
        return f"{kind} on {self.name}" if needs.one_node else kind

    def can_run(self, needs: Needs) -> bool:
        return (
            ("gpu" if needs.gpus else "cpu") in self.devices
            and self.gpus >= needs.gpus
            and needs.hardware in (None, self.hardware(needs))
            and (needs.data_sets == "[]" or set(json.loads(needs.data_sets)) <= set(self.data_sets))
        )


def why_waiting(nodes: list[Node], needs: Needs) -> str | None:
    """None if some node can run it."""
    if any(node.can_run(needs) for node in nodes):
        return None
    if not nodes:
        return "Waiting: no worker is running. Start one with `bisector worker`."
    wanted = [f"{needs.gpus} GPU{'s' if needs.gpus > 1 else ''}" if needs.gpus else "a CPU slot"]
    wanted += [f"the data set {name}" for name in json.loads(needs.data_sets)]
    if needs.hardware:
        wanted.append(f"the hardware that it started on ({needs.hardware})")
    return f"Waiting: no running worker has {' and '.join(wanted)}."
