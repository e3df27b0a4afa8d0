"""A figure is its data: the points of its lines and the arrays of its images."""

import pytest
from matplotlib.figure import Figure
from PIL import Image

from bisector.trial import Trial
from tests.rig.histories import Event, observe
from workers.probe.bisector_figures import Figures


def series_of(draw, tmp_path):
    events = []
    figures = Figures(lambda *fields: events.append(Event("\t".join(fields))), str(tmp_path))
    draw(figures)
    figures.finish()
    return observe(Trial("1"), events).series


def test_lines_points_bars_and_images_are_series_with_the_figures_own_names(tmp_path):
    def draw(figures):
        figure = Figure()
        left, right = figure.subplots(1, 2)
        left.plot([1, 2, 3, 4], [4.0, 3.0, 2.0, 1.5], label="val")
        left.set_ylabel("Loss")
        left.plot([0.25], [3.0], "o")
        right.imshow([[1, 2], [3, 6]])
        right.bar([0, 1], [5, 7])
        right.scatter([1, 3], [2, 6])
        # Saved, and then shown.
        figures.on_figure(figure)
        figures.on_figure(figure)

    assert {name: series.tail for name, series in series_of(draw, tmp_path).items()} == {
        "figure_1_plot_1_line_1/loss_val": 1.5,
        "figure_1_plot_1_line_2/loss": 3.0,
        "figure_1_plot_1_line_2_x": 0.25,
        "figure_1_plot_2_image_1": 3.0,
        "figure_1_plot_2_points_1_x": 2.0,
        "figure_1_plot_2_points_1_y": 4.0,
        "figure_1_plot_2_bars": 6.0,
    }


def test_a_saved_image_is_kept_as_the_means_of_its_blocks(tmp_path):
    image = Image.new("L", (60, 60))
    image.paste(255, (0, 0, 10, 10))
    series = series_of(lambda figures: figures.on_saved_image(image), tmp_path)["figure_1_image"]
    assert series.shape.values[:2] == (255, 0) and series.tail == pytest.approx(255 / 36)
