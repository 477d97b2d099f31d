"""The README and the manual: their commands work, and what is generated is current."""

import os
import re
import shutil
import sys

import pytest

from harness import BIN, REPOSITORY, manual

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]

# It takes the programs under test as built. `make test` is what runs this, so it is only planned.
MAKE = """\
#!/bin/sh
[ "$*" != test ] || set -- --dry-run test
exec {make} --old-file=build --old-file={venv}/.test VENV={venv} "$@"
"""


@pytest.fixture
def checkout(coven):
    """A copy in which `make build` has been run."""
    root = coven.home / "coven"
    (root / "target").mkdir(parents=True)
    for name in ("Makefile", "examples", "scripts", "tests"):
        (root / name).symlink_to(REPOSITORY / name)
    (root / "target/release").symlink_to(BIN)
    make = coven.tmp / "make"
    make.write_text(MAKE.format(make=shutil.which("make"), venv=sys.prefix))
    make.chmod(0o755)
    coven.env["PATH"] = f"{coven.tmp}:{coven.env['PATH']}"
    return root


def test_the_readme_and_what_the_demo_suggests(coven, checkout):
    printed = manual.run(coven, "\n".join(manual.blocks("README.md")), checkout)
    assert len(re.findall(r"^(db|web)/0\*? +active", printed, re.M)) == 2
    assert "cargo test" in printed and "pytest" in printed
    assert "Hello again" in manual.run(coven, manual.commands_suggested_by_demo(printed), checkout)
    assert coven.processes() == []


def test_getting_started(coven, checkout):
    printed = manual.run(coven, "\n".join(manual.blocks("docs/getting-started.md")), checkout)
    assert printed.index("Hello") < printed.index("Hello again")
    assert (coven.processes(), coven.json("controllers")["controllers"]) == ([], {})


def test_the_api_page(coven, controller):
    controller.add_model("shop")
    assert '"name":"shop"' in manual.run(coven, "\n".join(manual.blocks("docs/api.md")), coven.home)
    assert (coven.home / "openapi.json").read_text().count('"operationId"') > 100


def test_the_readmes_status_is_one_that_a_test_saw():
    seen = "tests/clouds/snapshots/two_of_four_nodes_cannot_reach_the_controller[maas].txt"
    tail = "Machine" + (REPOSITORY / seen).read_text().partition("\n\nMachine")[2]
    pattern = r"\s+".join(re.sub(r"\\\[\S+?\\\]", r"\\S+", re.escape(it)) for it in tail.split())
    assert "Problems" in tail and re.search(pattern, PAGES[0].read_text())


def test_the_command_reference_is_current(coven):
    coven.run("write-reference", ".")
    page = REPOSITORY / "docs/commands.md"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        shutil.copy(coven.home / page.name, page)
    is_current = page.read_text() == (coven.home / page.name).read_text()
    assert is_current, "run this again with UPDATE_SNAPSHOTS=1"


def test_every_link_leads_somewhere_and_every_page_is_linked():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}

    broken, linked = [], {PAGES[0]}
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = (page.parent / file).resolve() if file else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert set(PAGES) <= linked
