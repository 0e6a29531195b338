"""The plan of `lib/`, as `docs/layout.md` draws it."""

import re

from conftest import ROOT

LIBRARY = ROOT / "lib/arlhad"
ORDER = "errors mailbox io config hub data encoder training runs analysis scoring retraining notebook sweep cli".split()


def test_imports_run_one_way():
    assert len(list(LIBRARY.glob("*.py"))) <= 8
    for file in set(LIBRARY.rglob("*.py")) - {LIBRARY / "__init__.py"}:
        own = file.relative_to(LIBRARY).parts[0].removesuffix(".py")
        for name in re.findall(r"from arlhad(?:\.| import )([a-z]+)", file.read_text()):
            assert ORDER.index(name) <= ORDER.index(own), f"{file} imports {name}"
