"""Loading and submitting the admin's forms as a browser does."""

import html
from html.parser import HTMLParser

from django.utils.html import strip_tags


def build_url(study, route=""):
    return f"/admin/study/study/{study.pk}/{route}"


def get_text(response):
    return " ".join(html.unescape(strip_tags(response.content.decode())).split())


class FormParser(HTMLParser):
    """Collects the values that a browser would submit for the page's controls."""

    def __init__(self, include_disabled):
        super().__init__()
        self.include_disabled = include_disabled
        self.values = {}
        self.current_name = None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = attributes.get("name")
        if tag == "option" and self.current_name and "selected" in attributes:
            self.values[self.current_name].append(attributes["value"])
        if not name or ("disabled" in attributes and not self.include_disabled):
            return
        if tag in ("select", "textarea"):
            self.current_name = name
            self.values[name] = [] if tag == "select" else ""
        elif tag == "input" and attributes["type"] == "checkbox":
            if "checked" in attributes:
                self.values.setdefault(name, []).append(attributes.get("value", "on"))
        elif tag == "input" and attributes["type"] not in ("submit", "file"):
            self.values[name] = attributes.get("value", "")

    def handle_data(self, data):
        if self.current_name and self.lasttag == "textarea":
            self.values[self.current_name] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.current_name = None


def parse_form(response, include_disabled=False):
    parser = FormParser(include_disabled)
    parser.feed(response.content.decode())
    return parser.values


def load_form(client, url):
    """Return a function that submits the form, as loaded now, with `changes` to its values."""
    values = parse_form(client.get(url))
    return lambda **changes: client.post(url, values | changes, follow=True)
