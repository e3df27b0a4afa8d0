"""On any history, all that shows a bisection agrees on each release, and no constraint admits one that is bad."""

import csv
import io
import random
import re

import pytest
from bs4 import BeautifulSoup
from packaging.requirements import Requirement

from bisector.report.schemas import Report
from bisector.trial import FOLLOW_THE_VERDICT
from cli import glance, terminal
from tests.rig.simulated_node import HARM
from tests.rig.watching import Chat, SimulatedServer

RELEASES = 10
_STATE = r"(good|bad|unclear|untestable|not run)( \(inferred\))?"
_ROW = re.compile(rf"^\W*(1\.\d+)(?: to (1\.\d+) \(\d+\))?[ |✓✗~?]+{_STATE}(.*)$", re.MULTILINE)


def history(seed):
    """Faults come and go. The first release has none, and the last has some."""
    draws, faults = random.Random(seed), [frozenset()]
    while len(faults) < RELEASES or not faults[-1]:
        faults.append(faults[-1] ^ set(draws.sample(["crash", *HARM], draws.random() < 0.35)))
    return {f"1.{minor}": own for minor, own in enumerate(faults)}


def rows_in(text, versions):
    """Of a table of releases: each one's state, and the value that its row gives."""
    found = {}
    for first, last, state, inferred, rest in _ROW.findall(text):
        value = re.search(r"ends with (\w+) ([\d.]*\d)", rest)
        for version in versions[versions.index(first) : versions.index(last or first) + 1]:
            found[version] = state.replace("not run", "untested"), bool(inferred), value and value.groups()
    return found


def assert_agreement(server, bisection, capsys):
    """Gives the JSON."""
    path = f"/api/v1/bisections/{bisection}"
    report = Report.model_validate_json(server.http.get(f"{path}/report").content)
    head, versions = report.bisection, [release.version for release in report.releases]
    in_json = rows_in(
        "\n".join(f"{r.version} {terminal.status_words(r)} {r.detail}" for r in report.releases), versions
    )
    assert [in_json[release.version][0] for release in report.releases] == [r.status for r in report.releases]

    terminal.print_report(report)
    verbose = capsys.readouterr().out
    glance.print_glance(report)
    short, markdown = capsys.readouterr().out, server.http.get(f"{path}/report.md").text
    page = BeautifulSoup(server.http.get(f"/bisections/{bisection}").text, "html.parser")
    table = "\n".join(row.get_text(" ", strip=True) for row in page.select("#release-table tbody tr"))
    assert rows_in(verbose, versions) == rows_in(markdown, versions) == rows_in(table, versions) == in_json
    assert [cell["class"][0] for cell in page.select(".strip li")] == [release.status for release in report.releases]

    trials = list(csv.DictReader(io.StringIO(server.http.get(f"{path}/report.csv").text)))
    for release in report.releases:
        # The table has the search's runs. A later stage may run a release again.
        own = [row for row in trials if row["release"] == release.version and row["purpose"] not in FOLLOW_THE_VERDICT]
        assert sorted(release.values) == sorted(float(row[m]) for row in own if row.get(m := report.curve_metric))
        if shown := in_json[release.version][2]:
            values = [float(row[shown[0]]) for row in own if row[shown[0]]]
            assert min(values) - 1e-3 <= float(shown[1]) <= max(values) + 1e-3

    for constraint in head.constraints:
        assert all(constraint in text for text in (verbose, short, markdown, page.get_text()))
        admitted = Requirement(constraint).specifier.filter(versions)
        assert {in_json[version][0] for version in admitted} <= {"good", "untested"}, (constraint, in_json)
    return report


@pytest.mark.parametrize("seed", range(12))
def test_a_bisection_is_the_same_everywhere_and_true(machine, own_index, capsys, seed):
    server, faults = SimulatedServer(machine, own_index, seed, new_streams=seed % 2 == 1), history(seed)
    # Every third asks for a fix, in the same history backwards.
    faults = dict(zip(faults, reversed(faults.values()), strict=True)) if seed % 3 == 2 else faults
    server.node.faults["1.0"] = faults["1.0"]
    for version in list(faults)[1:]:
        server.publish(version, faults[version])
    good, bad = sorted(("1.0", list(faults)[-1]), key=lambda version: bool(faults[version]))
    report = assert_agreement(server, server.bisect(good=good, bad=bad)["id"], capsys)
    assert report.bisection.constraints or report.bisection.outcome == "range", report.bisection.message
    ran = {release.version: release.status for release in report.releases if release.runs}
    assert [one for one, status in ran.items() if status == "bad" and not faults[one]] == []
    known = {finding.about.series or "crash" for finding in report.bisection.findings}
    missed = [one for one, status in ran.items() if status == "good" and known & faults[one]]
    assert missed == [], (faults, ran)


@pytest.mark.parametrize("seed", range(3))
def test_a_notice_agrees_with_its_bisection_and_with_the_watch(machine, own_index, capsys, seed):
    with Chat() as chat:
        server = SimulatedServer(machine, own_index, seed, destinations={"default": chat.address})
        server.watch()
        checks, _ = server.release(dict(list(history(seed).items())[1:7]))
        server.send()
    assert chat.notices
    for notice in chat.notices:
        head = assert_agreement(server, notice["bisection"]["id"], capsys).bisection
        assert notice["bisection"] == head.model_dump(mode="json")
        assert any(one.first == notice["release"] and one.message in notice["message"] for one in head.findings)
        if notice["constraint"]:
            assert head.constraints in ([], notice["constraints"])
            admitted = Requirement(notice["constraint"]).specifier.filter(checks)
            assert {checks[version] for version in admitted} <= {"good", "fixed"}
