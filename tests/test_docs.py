import re
from pathlib import Path

import pytest

from .checks import run_script

ROOT = Path(__file__).parent.parent
BLOCKS = {
    page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, code in BLOCKS.items() if code])
def test_the_code_in_the_docs_runs(page, tmp_path):
    script = f"import os; os.chdir({str(tmp_path)!r})\n{BLOCKS[page]}\nprint('finished')"
    assert run_script(script, MPLBACKEND="agg").endswith("finished")
