"""The manual's Python, and the example study."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

REPOSITORY = Path(__file__).parents[2]


def test_the_manuals_examples_run() -> None:
    page = (REPOSITORY / "docs/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(examples) > 3
    exec("\n".join(examples), {})


def test_the_study_makes_its_figures() -> None:
    study = REPOSITORY / "python/examples/qsnet2_paper.py"
    subprocess.run([sys.executable, study, "--small", "figures"], check=True)
    expected = {
        "size": "qsnet",
        "nodes": "Nodes",
        "winners": "recursive-doubling",
        "noise": "asci-q",
        "bus": "bus.bandwidth",
    }
    for name, word in expected.items():
        assert word in " ".join(ElementTree.parse(f"figures/{name}.svg").getroot().itertext()), name
    assert "\\textbf" in Path("figures/table.tex").read_text(encoding="utf-8")
