"""Rendering a report as text, HTML, LaTeX, figures or a workbook."""
