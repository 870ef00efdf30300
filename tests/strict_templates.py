"""A pytest plug-in that fails a test if one of the project's templates reads an undefined variable.

Django's `string_if_invalid` is not enough: it misses the variables of `{% if %}` and `{% for %}`,
and it breaks Django's own admin templates, which rely on undefined variables.
A template marks a variable as optional with `|default:''`.
"""

from pathlib import Path

import pytest
from django.template.base import Parser, Variable, VariableDoesNotExist

TEMPLATE_DIRECTORY = Path(__file__).resolve().parents[1] / "templates"

# Collected instead of raised, because a live server renders on another thread.
failed_lookups = []


class RecordingVariable(Variable):
    def __init__(self, expression, template_name):
        super().__init__(expression)
        self.template_name = template_name

    def resolve(self, context):
        try:
            return super().resolve(context)
        except VariableDoesNotExist:
            failed_lookups.append(f"{self.template_name}: {self.var}")
            raise


def pytest_configure(config):
    django_compile_filter = Parser.compile_filter

    def compile_filter(parser, token):
        expression = django_compile_filter(parser, token)
        is_project_template = Path(parser.origin.name).is_relative_to(TEMPLATE_DIRECTORY)
        if expression.is_var and is_project_template and not token.endswith("|default:''"):
            expression.var = RecordingVariable(expression.var.var, parser.origin.template_name)
        return expression

    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr(Parser, "compile_filter", compile_filter)
    config.add_cleanup(monkeypatch.undo)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        result = yield
        assert not failed_lookups, f"Undefined template variables: {sorted(set(failed_lookups))}"
        return result
    finally:
        failed_lookups.clear()
