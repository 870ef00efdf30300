import io
import subprocess

import openpyxl

from study.reports import exports


def render_file(report, name):
    return exports.get_file_renderers(report)[name]()


def load_workbook(report):
    return openpyxl.load_workbook(io.BytesIO(render_file(report, "report.xlsx")))


def compile_latex(directory, preamble, body):
    (directory / "paper.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=directory, capture_output=True)
    assert result.returncode == 0, result.stdout
