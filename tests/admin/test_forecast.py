import re

import pytest
from django.core.management import call_command

from tests.admin.forms import build_url, get_text
from tests.factories import make_study


@pytest.mark.slow
@pytest.mark.parametrize(("design", "column"), [("one-setting", 1), ("mixed", 2)])
def test_dashboard_forecast_equals_planner_result(admin_client, design, column):
    study = make_study(
        photo_count=22, setting_count=3, opened=False, design=design, equivalence_margin=25
    )
    response = admin_client.get(build_url(study))
    width, power = re.search(r"± ([\d.]+) points.* in (\d+%) of such", get_text(response)).groups()
    query = f"{response.context['planner_query']}&precision=50"
    assert "photos=20&" in query
    table = admin_client.get(f"/admin/study/study/planner/?{query}").context["table"]
    assert (width, power) == (table[4][column], table[5][column])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ratings_per_pair": 1}, "no interval"),
        ({"photo_count": 30, "ratings_per_pair": 1000}, "for 178 rating"),
    ],
)
def test_dashboard_explains_designs_outside_planner_range(admin_client, options, expected):
    study = make_study(opened=False, **options)
    assert expected in admin_client.get(build_url(study)).context["forecast"].text


def test_openstudy_prints_forecast(db, capsys):
    make_study(opened=False)
    call_command("openstudy", "pilot")
    assert "Expect a 95% interval of ±" in capsys.readouterr().err
