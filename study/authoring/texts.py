"""Every text that a participant reads. A study may replace any of them."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import product

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from study.errors import StudyError
from study.models import Study
from study.protocols import get_protocol

# Markdown, in which {seconds}, {test_drives}, {trials}, {minutes} and {service} are filled in.
PASSAGES = {
    "consent": (
        "In this research study you compare pairs of images and say which looks real. "
        "It takes about {minutes} min.\n\n"
        "We store your answers, their timing, the scale of your display, your browser's name and "
        "version and, if you came through a recruiting service, your id there. "
        "We do not store your name or IP address. "
        "The answers may be published without your id.\n\n"
        "Taking part is voluntary. You can withdraw at any time, which erases your answers."
    ),
    **get_protocol().passages,
    "main_trials": "## The practice is over\n\nNow come {trials} pairs, with no feedback.",
    "pause": "## Take a short break\n\nRest your eyes, and go on when you are ready.",
    "interrupted": (
        "## That pair was interrupted\n\nIt will not be shown again. "
        "Please keep this window in view."
    ),
    "resumed": "## Welcome back\n\nYour answers so far are saved.",
    "colour_check": "## Colour vision\n\nType the digit in each circle, from left to right.",
    "small_screen": (
        "## This window is too small\n\n"
        "Make it larger, zoom out, or open the link on a larger screen."
    ),
    "turn_device": "## Please turn your device\n\nThe images fit the other way round.",
    "small_device": (
        "## This screen is too small\n\nPlease open the link on a computer or a larger tablet."
    ),
    "zoomed": "## The page is zoomed\n\nPinch it back to its normal size to go on.",
    "image_failed": (
        "## This pair could not be loaded\n\nYour answers so far are saved. "
        "If it keeps happening, please tell the researcher."
    ),
    "handover": "Moving the study here from your other window. This takes a few seconds…",
    "returning": "## This study was already taken in this browser\n\nWas that you?",
    "other_window": "## The study is open in another window\n\nGo on there, or reload this page.",
    "withdraw": "## Withdraw from the study?\n\nThis erases your answers, and is final.",
    "withdraw_finished": (
        "## Withdraw from the study?\n\nThis erases your answers, and is final. "
        "You finished, so you keep any payment or credit. "
        "If you came with an id, we keep it, encrypted, for that alone."
    ),
    "withdraw_by_researcher": (
        "## To withdraw, contact the researcher\n\n"
        "This window cannot prove that the answers are yours. "
        "The researcher will erase them if you send this reference:"
    ),
    "completed": "## Thank you\n\nAll your answers are saved.",
    "declined": "## You have not joined the study\n\nNothing about you was stored.",
    "withdrawn": "## You have withdrawn\n\nYour answers have been erased.",
    "screened_out": "## Thank you for your interest\n\nUnfortunately this study does not suit you.",
    "full": "## This study is full\n\nThank you for your interest.",
    "closed": "## This study is not open\n\nIt has not started yet, or it has ended.",
    "no_id": "## This link lacks your id\n\nPlease open the study from the recruiting service.",
    "invalid_id": (
        "## The id in this link cannot be used\n\n"
        "It is too long or has invisible characters. Please ask the researcher for a new link."
    ),
    "no_code": "There is no code to enter. Please return or cancel the study on {service}.",
    "return_required": (
        "**Please press the button below.** "
        "Without it, {service} records nothing and grants no credit."
    ),
    "unsupported": (
        "## The study cannot run in this browser\n\n"
        "Reload this page. If that does not help, open the link in a current version of Chrome, "
        "Edge, Firefox or Safari, without add-ons that block images or timers."
    ),
    "failed": "## Something went wrong\n\nReload this page to go on where you were.",
}
PHRASES = {
    "language": "en",
    **get_protocol().phrases,
    "practice": "Practice",
    "progress": "Progress",
    "agree": "I agree to take part",
    "disagree": "I do not agree",
    "continue": "Continue",
    "cannot_continue": "I cannot make it larger",
    "give_up": "I cannot continue",
    "full_screen": "Use the full screen",
    "smaller_images": "Continue with smaller images",
    "try_again": "Try again",
    "skip_pair": "Skip this pair",
    "same_participant": "Yes, that was me",
    "new_participant": "Start as a new participant",
    "digits": "Digits",
    "code": "Your code",
    "return": "Return to the recruiting service",
    "withdraw_button": "Withdraw and erase my answers",
    "go_back": "Go back",
    "loading": "Loading…",
    "offline": "No connection. Please keep this page open; we keep trying.",
    "preview": "Preview: these answers do not count.",
}
DEFAULTS = PASSAGES | PHRASES
# A study that replaces a general text but not its variant gets its replacement in both cases.
VARIANT_BASE_KEYS = {
    "instructions_early": "instructions",
    "turn_device": "small_screen",
    "small_device": "small_screen",
    "give_up": "cannot_continue",
    "handover": "loading",
}
# Shown after enrolment. The page fills in their counts, which differ between runs.
RUN_TEXTS = ("instructions", "instructions_early", "test_drives", "main_trials", "pause")
RUN_COUNTS = ("trials", "test_drives")

# Without HTML or images, a text can neither run code nor send a request to a third party.
_markdown = MarkdownIt("commonmark", {"html": False}).disable("image")


def select_changed_texts(texts: Mapping[str, str]) -> dict[str, str]:
    """Normalise the whitespace of `texts`, and return those that differ from their defaults."""
    for key in texts:
        if key not in DEFAULTS:
            raise StudyError(f"There is no text '{key}'. The texts are {', '.join(DEFAULTS)}.")
    normalised = {key: text.replace("\r\n", "\n").strip() for key, text in texts.items()}
    return {key: text for key, text in normalised.items() if text != DEFAULTS[key]}


def resolve_texts(replacements: Mapping[str, str]) -> dict[str, str]:
    """Return every text, with a study's `replacements` applied also to their variants."""
    inherited = {
        key: replacements[base] for key, base in VARIANT_BASE_KEYS.items() if base in replacements
    }
    return DEFAULTS | inherited | dict(replacements)


def build_texts(study: Study, trial_count: int, minutes: int) -> dict[str, str]:
    values = {
        "seconds": f"{study.exposure_ms / 1000:g}",
        "test_drives": study.test_drives,
        "trials": trial_count,
        "minutes": minutes,
        "service": study.get_recruiter_display(),
    }
    texts = resolve_texts(study.texts)
    for key, name in product(texts, values):
        if not (key in RUN_TEXTS and name in RUN_COUNTS):
            texts[key] = texts[key].replace(f"{{{name}}}", str(values[name]))
    return texts


def render_texts(texts: Mapping[str, str]) -> dict[str, SafeString]:
    return {key: _render_text(text, key in PASSAGES) for key, text in texts.items()}


@lru_cache(maxsize=1024)
def _render_text(text: str, is_passage: bool) -> SafeString:
    # Each text takes its direction from its first letter, whatever the study's `language` says.
    if is_passage:
        return format_html('<div dir="auto">{}</div>', mark_safe(_markdown.render(text)))
    return format_html("<bdi>{}</bdi>", mark_safe(_markdown.renderInline(text)))
