"""This node's hardware."""

import contextlib
import glob
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.settings import Settings
from workers.execution import sandbox
from workers.execution.task import Task, try_lock

_WSL_DRIVER = "/usr/lib/wsl/lib"
# Where NVIDIA's container runtime, Colab, WSL2 and NixOS keep the driver's libraries.
_DRIVER_FOLDERS = ["/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib64-nvidia", _WSL_DRIVER]
_DRIVER_FOLDERS += ["/run/opengl-driver/lib"]
# WSL2 reaches every card through /dev/dxg.
_SHARED_DEVICES = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/dxg"]
_DRIVER_CARDS = Path("/proc/driver/nvidia/gpus")


@dataclass(frozen=True)
class Card:
    """`number` is its place in nvidia-smi's list, which is in the order of the PCI bus.

    Without a `capability`, only the operation that each build has to pass shows whether the card can run it.
    """

    uuid: str
    name: str
    capability: float | None
    driver: int
    number: int = 0

    @property
    def device_file(self) -> str | None:
        """None where the driver does not say, as under WSL2 and in some containers."""
        for path in _DRIVER_CARDS.glob("*/information"):
            text = path.read_text()
            if self.uuid in text and (minor := re.search(r"Device Minor:\s*(\d+)", text)):
                return f"/dev/nvidia{minor[1]}"
        return None


def find_cards() -> list[Card]:
    """Of the cards that the user allows, those of the commonest model, so that a node is one kind of hardware."""
    program = shutil.which("nvidia-smi", path=os.pathsep.join([*os.get_exec_path(), _WSL_DRIVER]))
    if not program:
        return []
    # Up to driver 470, nvidia-smi refuses a whole query that asks for compute_cap.
    lines = _query(program, "uuid,name,driver_version,compute_cap") or _query(program, "uuid,name,driver_version")
    cards = [
        Card(row[1], row[2], float(row[4]) if row[4] else None, int(row[3]), number)
        for number, line in enumerate(lines)
        if (row := re.match(r"(\S+), (.+?), (\d+)\.[\d.]+(?:, ([\d.]+))?", line))
    ]
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        cards = _named(cards, os.environ["CUDA_VISIBLE_DEVICES"])
    names = [card.name for card in cards]
    return [card for card in cards if card.name == max(names, key=names.count)]


def _query(program: str, fields: str) -> list[str]:
    query = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    return re.findall(r"(?m)^GPU-.*", subprocess.run(query, capture_output=True, text=True, check=False).stdout)


def _named(cards: Sequence[Card], visible: str) -> list[Card]:
    """As CUDA reads the list: numbers or the starts of UUIDs, up to the first entry that names no single card."""
    chosen = set()
    for entry in map(str.strip, visible.split(",")):
        matches = [
            c for c in cards if entry == str(c.number) or (entry.startswith("GPU-") and c.uuid.startswith(entry))
        ]
        if len(matches) != 1:
            break
        chosen.add(matches[0])
    return [card for card in cards if card in chosen]


def describe(cards: Sequence[Card]) -> str:
    found = f"{len(cards)} x {cards[0].name}, driver {cards[0].driver}" if cards else "no NVIDIA card"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return found if visible is None else f"{found} within CUDA_VISIBLE_DEVICES={visible}"


def processor() -> str:
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return f"{platform.machine()} {model[1].strip()}"
    return platform.machine()


@contextlib.contextmanager
def reserve(settings: Settings, cards: Sequence[Card], count: int, task: Task) -> Iterator[list[Card]]:
    """Hold `count` cards exclusively, all or none, so that two trials never wait for each other."""
    while True:
        with contextlib.ExitStack() as held:
            mine: list[Card] = []
            for card in cards:
                with contextlib.ExitStack() as attempt:
                    if len(mine) < count and attempt.enter_context(try_lock(settings.folder("locks") / card.uuid)):
                        mine.append(card)
                        held.push(attempt.pop_all())
            if len(mine) == count:
                yield mine
                return
        task.activity = "waiting for a free GPU"
        task.stop.wait(0.1)
        task.check()


def with_cards(jail: sandbox.Jail, cards: Sequence[Card]) -> sandbox.Jail:
    if not cards:
        return jail
    # Numbers, since torch 1.13 and Lightning 1.8 count no card in a list of UUIDs.
    variables = {
        **jail.variables,
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": ",".join(str(card.number) for card in cards),
        "LD_LIBRARY_PATH": ":".join(_DRIVER_FOLDERS),
    }
    shared = [*_SHARED_DEVICES, *glob.glob("/dev/nvidia-caps/*")]
    jail = replace(jail, variables=variables, readable=[*jail.readable, *map(Path, _DRIVER_FOLDERS)])
    own = [path for card in cards if (path := card.device_file)]
    if len(own) < len(cards):
        return replace(jail, devices=[*shared, *glob.glob("/dev/nvidia[0-9]*")])
    # CUDA numbers only the cards that it can open.
    renumbered = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(cards))))}
    return replace(jail, devices=[*shared, *own], if_confined=renumbered)
