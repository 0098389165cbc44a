"""Fills in a page's form and sends it, as a browser with no script would."""

from html.parser import HTMLParser


class _Forms(HTMLParser):
    """Finds each button, with its form's address and fields."""

    def __init__(self, html):
        super().__init__()
        self.buttons, self._fields, self._form, self._open = {}, {}, {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._fields, self._form = {}, given
        elif tag == "input" and given.get("type") == "checkbox":
            if "checked" in given:
                self._fields[given["name"]] = given.get("value", "on")
        elif tag == "input":
            self._fields[given["name"]] = given.get("value", "")
        elif tag in ("select", "textarea", "button"):
            self._open = tag, given
        elif tag == "option" and self._open:
            name = self._open[1]["name"]
            if "selected" in given or name not in self._fields:
                self._fields[name] = given["value"]

    def handle_data(self, text):
        match self._open:
            case "textarea", given:
                self._fields[given["name"]] = text.removeprefix("\n")
            case "button", {"name": name, "value": value} as given:
                action = given.get("formaction", self._form.get("action"))
                self.buttons[given.get("aria-label", text)] = action, self._fields, {name: value}

    def handle_endtag(self, tag):
        if self._open and self._open[0] == tag:
            self._open = None


def form_of(page, button):
    """Return the address and the fields of the form that has this button."""
    action, fields, own = _Forms(page.text).buttons[button]
    return action, fields | own


def submit(session, page, button, changes=()):
    """Press a button on a page or at an address, and return the page that follows."""
    action, fields = form_of(session.get(page) if isinstance(page, str) else page, button)
    return session.post(action, data=fields | dict(changes), follow_redirects=True)
