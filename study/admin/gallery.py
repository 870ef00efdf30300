"""The pages and images that show a study's pairs."""

import json

import numpy as np
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from attacks.images import encode_png
from attacks.metrics import METRICS
from study.admin.view_helpers import get_selected_ids, paginate_rows, render_admin_page
from study.authoring import attack_settings
from study.formatting import format_number
from study.models import Pair, Setting, Study
from study.storage import image_store

# The factor of the difference images. It is constant, so that pairs can be compared.
AMPLIFICATION = 8


def _get_pairs(study: Study) -> QuerySet[Pair]:
    return Pair.objects.filter(setting__study=study).select_related("photo")


def _format_metrics(pair: Pair) -> dict[str, str]:
    return {
        metric.label: format_number(
            pair.metrics[name], "," if metric.value_type is int else metric.number_format
        )
        for name, metric in METRICS.items()
    }


def list_pairs(request: HttpRequest, study: Study) -> HttpResponse:
    settings = list(study.settings.defer(*Setting.DEFERRED_FIELDS))
    selected_ids = get_selected_ids(request, "setting")
    setting = next((row for row in settings if row.pk in selected_ids or not selected_ids), None)
    pairs = _get_pairs(study).filter(setting=setting).defer("provenance").order_by("photo__name")
    page = paginate_rows(request, pairs, 20)
    rows = [(pair, _format_metrics(pair)) for pair in page]
    context = {"settings": settings, "setting": setting, "amplification": AMPLIFICATION}
    return render_admin_page(request, "gallery", study, "Pairs", page=page, rows=rows, **context)


def show_pair(request: HttpRequest, study: Study, pair_id: int) -> HttpResponse:
    pair = get_object_or_404(_get_pairs(study), pk=pair_id)
    if request.method == "POST":
        attack_settings.set_pair_left_out(study, pair_id, "leave_out" in request.POST)
        new_state = "left out" if "leave_out" in request.POST else "back in the study"
        messages.success(request, f"This pair is {new_state}.")
        return redirect(request.path)
    provenance = json.dumps(pair.provenance, indent=2)
    context = {"pair": pair, "setting": pair.setting, "amplification": AMPLIFICATION}
    context |= {"metrics": _format_metrics(pair), "provenance": provenance}
    return render_admin_page(request, "pair", study, str(pair), **context)


def serve_image(request: HttpRequest, study: Study, digest: str) -> HttpResponse:
    pairs = _get_pairs(study).filter(Q(image=digest) | Q(real_image=digest))
    if not (study.photos.filter(image=digest).exists() or pairs.exists()):
        raise Http404
    return HttpResponse(image_store.read_png(digest), "image/png")


def serve_difference_image(request: HttpRequest, study: Study, pair_id: int) -> HttpResponse:
    pair = get_object_or_404(_get_pairs(study), pk=pair_id)
    real_image = image_store.read_pixels(pair.real_image)
    difference = image_store.read_pixels(pair.image).astype(np.int16) - real_image
    amplified = (128 + AMPLIFICATION * difference).clip(0, 255).astype(np.uint8)
    return HttpResponse(encode_png(amplified, compression=1), "image/png")
