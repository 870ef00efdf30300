import shutil

import pytest

from study.reports.formats import latex
from tests.reports.renderers import compile_latex


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_escaped_latin_characters_compile(tmp_path, preamble):
    body = "\n\n".join(latex.escape_text(f"a{chr(code)}b") for code in range(0x250))
    compile_latex(tmp_path, preamble, body)


def test_escape_text_replaces_only_non_latin_letters():
    assert "?" not in latex.escape_text("Wąsik, Guðrún, Đoković, ε")
    assert latex.escape_text("a 图 b") == "a ? b"
