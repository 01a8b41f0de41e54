"""Follows the manual as a reader would."""

import os
import re
import sys
from pathlib import Path

import h5py
import pytest
from conftest import BUILD, CHECKOUT, MPIRUN, run

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_of_a_page_run_on_its_files(page, prefix, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name, text in re.findall(
        r"`([\w.]+)`:\n\n```\w+\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL
    ):
        Path(name).write_text(text)
    commands = [
        line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith("make")
    ]
    assert len(commands) >= 3
    run("bash", "-ec", "\n".join(commands))


def test_the_calibration_file_and_layout_are_accepted(events):
    sets, roles = blocks("docs/online.md", "toml")
    Path("sets.toml").write_text(sets)
    run("spidercube", "reconstruct", events / "raw.h5", "-o", "reco.h5", "--calibration", "sets.toml")
    Path("layout.toml").write_text((CHECKOUT / "apps/reco/layouts/farm.toml").read_text() + roles)
    assert "calibrator" in run("spidercube", "check", "layout.toml", "--ranks", 4).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_quotes_are_true(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings]
    for target, quote in re.findall(
        r"\]\(([^)]*apps/examples/[^)]+)\):\n\n```\w+\n(.*?)```", text, re.DOTALL
    ):
        assert quote in (page.parent / target).read_text(), target


def test_the_rust_example_of_durable_work_counts_the_primes(prefix):
    run(MPIRUN, "-n", 3, BUILD / "durable")
    with h5py.File("primes.h5") as file:
        assert file["primes"][()].sum() == 78498
