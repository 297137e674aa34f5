"""Numbers and links, as the pages write them."""

from urllib.parse import urlencode


def number(value: int) -> str:
    return f"{value:,}"


def signed(value: int) -> str:
    return f"{value:+,}".replace("-", "\N{MINUS SIGN}") if value else ""


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def link(view: str, **parameters: object) -> str:
    """Link to a place in the page, in the form that route.js reads."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"#{view}?{urlencode(given)}" if given else f"#{view}"
