"""The part of the probe that keeps figures: as pictures to look at, and as their data to compare.

Two releases of matplotlib draw the same data with other pixels, so pixels of a drawn figure are never compared.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    # What it is, whether it is a "figure" or an "image", and its numbers.
    Part = tuple[str, str, list[float]]

# The first few and the latest few: the end of training matters most.
_MOST_FIGURES = 12
_MOST_POINTS = 20000
# An image is compared by the mean and the spread of so many blocks a side.
_BLOCKS = 6
_VALUES_AN_EVENT = 150


def _numbers(values: "Any") -> "Any":
    import numpy

    return numpy.ma.filled(numpy.ma.asarray(values).astype(float), float("nan"))


def _curve(name: str, x: "Any", y: "Any") -> "Iterator[Part]":
    x, y = _numbers(x).ravel(), _numbers(y).ravel()
    stride = -(-len(y) // _MOST_POINTS) or 1
    yield name, "figure", y[::stride].tolist()
    # Whole numbers that only go up are steps. Any other x is a result too.
    if len(x) < 2 or (x != x.round()).any() or (x[1:] <= x[:-1]).any():
        yield name.partition("/")[0] + " x", "figure", x[::stride].tolist()


def _image(name: str, pixels: "Any") -> "Iterator[Part]":
    import numpy

    pixels = numpy.atleast_3d(_numbers(pixels))
    if pixels.size <= 3 * _BLOCKS**2:
        yield name, "image", pixels.ravel().tolist()
        return
    rows = numpy.array_split(pixels, min(_BLOCKS, pixels.shape[0]))
    blocks = [block for row in rows for block in numpy.array_split(row, min(_BLOCKS, pixels.shape[1]), axis=1)]
    yield name, "image", [float(value) for block in blocks for value in block.mean(axis=(0, 1))[:3]]
    yield name + " contrast", "image", [float(block.std()) for block in blocks]


def _parts(axes: "Any", prefix: str) -> "Iterator[Part]":
    def named(kind: str, number: int, label: object = "") -> str:
        """With what the figure calls it, so that a loss is known for one."""
        words = [axes.get_ylabel() or axes.get_title(), "" if str(label).startswith("_") else str(label)]
        return "/".join(filter(None, [f"{prefix} {kind} {number}", " ".join(words).strip()[:60]]))

    for number, line in enumerate(axes.lines, 1):
        yield from _curve(named("line", number, line.get_label()), *line.get_xydata().T)
    for number, image in enumerate(axes.images, 1):
        yield from _image(f"{prefix} image {number}", image.get_array())
    for number, collection in enumerate(axes.collections, 1):
        if type(collection).__name__ == "PathCollection":
            for axis, values in zip("xy", _numbers(collection.get_offsets()).T):  # noqa: B905
                yield f"{prefix} points {number} {axis}", "image", values[:_MOST_POINTS].tolist()
        if collection.get_array() is not None:
            yield from _image(f"{prefix} colours {number}", collection.get_array())
    bars = [patch for patch in axes.patches if type(patch).__name__ == "Rectangle"]
    if bars:
        is_upright = len({round(bar.get_width(), 9) for bar in bars}) == 1
        yield f"{prefix} bars", "image", [float(bar.get_height() if is_upright else bar.get_width()) for bar in bars]


class Figures:
    def __init__(self, send: "Callable[..., None]", folder: str) -> None:
        self._send, self._folder = send, folder
        self._pictures = self._count = 0
        self._data: "dict[int, tuple[int, list[Part]]]" = {}
        self._last: "list[Part]" = []

    @staticmethod
    def _slot(count: int) -> int:
        half = _MOST_FIGURES // 2
        return count if count < half else half + count % half

    def _keep(self, parts: "list[Part]") -> None:
        # A figure that is saved and then shown is one figure.
        if parts and repr(parts) != repr(self._last):
            self._data[self._slot(self._count)] = self._count + 1, parts
            self._count, self._last = self._count + 1, parts

    def on_figure(self, figure: "Any", *_: object, **__: object) -> None:
        plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
        self._keep([part for number, axes in enumerate(plots, 1) for part in _parts(axes, f"plot {number}")])

    def on_saved_image(self, image: "Any", *_: object, **__: object) -> None:
        frame = sys._getframe()  # type: Any
        while frame is not None:
            if "/matplotlib/backend" in frame.f_code.co_filename:
                return
            frame = frame.f_back
        if "numpy" in sys.modules:
            self._keep(list(_image("image", sys.modules["numpy"].asarray(image))))

    def save_open_figures(self) -> None:
        from matplotlib._pylab_helpers import Gcf  # type: ignore[import-not-found,unused-ignore]

        for manager in Gcf.get_all_fig_managers():
            path = os.path.join(self._folder, f"figure-{self._slot(self._pictures) + 1}.png")
            self._pictures += 1
            manager.canvas.figure.savefig(path, dpi=90, bbox_inches="tight")

    def finish(self) -> None:
        for number, parts in sorted(self._data.values(), key=lambda entry: entry[0]):
            for name, source, values in parts:
                for start in range(0, len(values), _VALUES_AN_EVENT):
                    chunk = " ".join(map(repr, values[start : start + _VALUES_AN_EVENT]))
                    self._send("plotted", source, f"figure {number} {name}", chunk)
