"""The files of a report, each rendered on demand."""

import json
from base64 import b64encode
from collections.abc import Callable
from functools import cache, partial

from attacks.results import Progress, ignore_progress
from study.outputs import OutputDirectory
from study.reports.codebook import TABLES, render_codebook
from study.reports.formats import figures, html_report, latex, methods, workbook
from study.reports.formats.html_report import FIGURE_FORMATS
from study.reports.report import Report
from study.reports.study_report import StudyReport


def get_file_renderers(report: Report) -> dict[str, Callable[[], bytes]]:
    render_formats = cache(partial(figures.render_figure, report, formats=FIGURE_FORMATS))

    def render_figure(name: str, suffix: str) -> bytes:
        return render_formats(name)[suffix]

    def render_csv(name: str) -> bytes:
        return TABLES[name].render_csv(report.build_tables()[name])

    def embed_figure(name: str) -> str:
        return f"data:image/svg+xml;base64,{b64encode(render_figure(name, 'svg')).decode()}"

    def embed_image(digest: str) -> str:
        assert isinstance(report, StudyReport)
        return f"data:image/png;base64,{b64encode(report.dataset.read_image(digest)).decode()}"

    return {
        **{f"{name}.csv": partial(render_csv, name) for name in report.build_tables()},
        "codebook.csv": render_codebook,
        "results.json": lambda: json.dumps(report.to_json(), indent=1).encode(),
        "methods.txt": lambda: f"{methods.render_methods(report)}\n".encode(),
        "table.tex": lambda: latex.render_tables(report).encode(),
        **{
            f"figures/{name}.{suffix}": partial(render_figure, name, suffix)
            for name in html_report.list_figure_names(report)
            for suffix in FIGURE_FORMATS
        },
        "report.html": lambda: html_report.render_html(report, embed_figure, embed_image).encode(),
        "report.xlsx": partial(workbook.render_workbook, report),
    }


def write_report(
    report: Report, output: OutputDirectory, progress: Progress = ignore_progress
) -> None:
    """Write all of the report's files, or none if one of them may not be replaced."""
    renderers = get_file_renderers(report)
    output.check_writable(renderers)
    # A stale figure or table of an earlier report must not be mistaken for this one's.
    optional_names = [f"{name}.csv" for name in TABLES]
    optional_names += [
        f"figures/{name}.{suffix}" for name in figures.FIGURES for suffix in FIGURE_FORMATS
    ]
    output.delete_files(name for name in optional_names if name not in renderers)
    for index, (name, render) in enumerate(renderers.items()):
        progress("Writing the report", index / len(renderers))
        output.write_file(name, render())
