"""The Jinja environment of every page. It inlines the styles and the scripts."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from mlirinspect.files import write_atomically
from mlirinspect.records.failure import headline
from mlirinspect.records.upstream import CheckoutLine
from mlirinspect.views.checks import counterexample, tried_on
from mlirinspect.views.html import formats
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.upstream_facts import cited_lines, with_links
from mlirinspect.wording import counted

_HERE = Path(__file__).parent
_EXTERNAL_LINK = '<a href="{1}" target="_blank" rel="noreferrer">{0}</a>'
_SCRIPTS, _STYLES = _HERE / "scripts", _HERE / "styles"


def environment(censor: Censor | None = None) -> jinja2.Environment:
    """All that a template prints is escaped. Unless it is so already, it goes past the censor."""
    censor = censor or Censor()

    def finalize(value: object) -> object:
        return censor(value) if type(value) is str else value

    def prose(text: str, cited: Iterable[CheckoutLine] = ()) -> Markup:
        """What stands between backticks is set as code, and the cited lines become links."""
        html = re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(censor(text))))
        return Markup(with_links(html, cited, _EXTERNAL_LINK.format))

    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=finalize,
        bytecode_cache=_compiled_templates(),
    )
    jinja.globals.update(
        styles=_styles, import_map=_import_map, link=formats.link, cited_lines=cited_lines
    )
    jinja.filters.update(
        counted=counted,
        counterexample=counterexample,
        tried_on=tried_on,
        duration=formats.duration,
        number=formats.number,
        signed=formats.signed,
        headline=headline,
        prose=prose,
    )
    return jinja


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Cache the templates, which take a quarter of a second to compile, if a folder allows."""
    try:
        return jinja2.FileSystemBytecodeCache(pattern="mlirinspect-%s.cache")
    except (OSError, RuntimeError):
        return None


def write_page(file: Path, template: jinja2.Template, /, **values: object) -> None:
    """Write a page piece by piece, since it can be tens of megabytes."""
    write_atomically(file, (each.encode(errors="replace") for each in template.generate(values)))


def _styles(*names: str) -> Markup:
    return Markup("\n".join((_STYLES / f"{name}.css").read_text("utf-8") for name in names))


def _import_map() -> dict[str, dict[str, str]]:
    """Let the modules import each other from inside one file, with no bundler."""
    modules = {}
    for script in sorted(_SCRIPTS.rglob("*.js")):
        name = f"report/{script.relative_to(_SCRIPTS).as_posix()}"
        code = script.read_bytes() + f"//# sourceURL={name}".encode()
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(code).decode()}"
    return {"imports": modules}
