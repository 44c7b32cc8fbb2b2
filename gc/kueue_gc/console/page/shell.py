"""Fills a template, with every value escaped, and with the style and script inside the page."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from typing import Any, BinaryIO

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kueue_gc import __version__
from kueue_gc.console.text import format_bytes, printable

_PACKAGE = "kueue_gc.console.page"


def write_html(package: str, template: str, values: Mapping[str, Any], out: BinaryIO, script: str = "") -> None:
    """`template` and `script` are files of `package`. The template extends shell.html."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader(_PACKAGE, ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters |= {"number": "{:,}".format, "bytes": format_bytes, "share": _share}
    style = files(_PACKAGE).joinpath("page.css").read_text("utf-8")
    code = files(package).joinpath(script).read_text("utf-8") if script else ""
    allowed_script = _hash(code) if script else "'none'"
    page = templates.get_template(template).generate(
        values,
        version=__version__,
        style=Markup(style),
        script=Markup(code),
        # Should escaping ever fail, nothing but this style and this script can run, and nothing can be fetched.
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {allowed_script}; "
        "base-uri 'none'; form-action 'none'",
    )
    out.writelines(piece.encode() for piece in page)


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _share(count: int, whole: int) -> float:
    """Gives a percentage for drawing, in which anything but zero stays visible."""
    return round(max(100 * count / whole, 0.8), 2) if count else 0
