"""What the user calls a module or a tensor: its path in the model, or the variable that holds it."""

import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict


class Names:
    """A name is given once, and is the same in two runs that build the same model."""

    def __init__(self, own_path: "Callable[[str], str]") -> None:
        self._own_path = own_path
        # By id, since a module need not be hashable.
        self._unnamed: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
        self._names: "Dict[int, tuple[Any, str]]" = {}

    def add_module(self, module: "Any") -> None:
        self._unnamed[id(module)] = module

    def _known(self, thing: "Any") -> str:
        reference, name = self._names.get(id(thing), (None, ""))
        return name if reference is not None and reference() is thing else ""

    def of(self, thing: "Any", otherwise: str) -> str:
        if not self._known(thing) and self._unnamed:
            self._name_modules()
        return self._known(thing) or self._variable(thing) or otherwise

    def _variable(self, thing: "Any") -> str:
        """In the outermost frame of the repro that has one."""
        frame, found = sys._getframe(), ""  # type: Any, str
        while frame is not None:
            if self._own_path(frame.f_code.co_filename):
                names = [name for name, value in frame.f_locals.items() if value is thing and name != "self"]
                found = min(names, default=found)
            frame = frame.f_back
        return found

    def _name_modules(self) -> None:
        modules = list(self._unnamed.values())
        self._unnamed.clear()
        self._names = {key: entry for key, entry in self._names.items() if entry[0]() is not None}
        children = {id(child) for module in modules for child in module.children()}
        for root in (module for module in modules if id(module) not in children):
            label, taken = self._variable(root) or type(root).__name__, {name for _, name in self._names.values()}
            paths = [*root.named_modules(), *root.named_parameters()]
            # `encoder.weight` says enough, and `0.weight` does not.
            is_own_class = not type(root).__module__.startswith("torch.")
            stands_alone = is_own_class and taken.isdisjoint(path for path, _ in paths)
            for path, thing in paths:
                if not self._known(thing):
                    name = path if path and stands_alone else ".".join(filter(None, [label, path]))
                    self._names[id(thing)] = weakref.ref(thing), name
