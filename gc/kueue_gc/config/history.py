"""These are the settings of history: where its store is, and what it keeps."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, SecretStr, model_validator

from kueue_gc.config import values
from kueue_gc.config.secret_file import read_secret
from kueue_gc.config.values import Section
from kueue_gc.core.durations import format_duration
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key

NEEDS_CLUSTER_NAME = "history in PostgreSQL needs clusterName, as several clusters may share one database"
_MALFORMED = "is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode any other @ / ? # or %"
_ONLY_MINUTES = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*[mM]\s*")


def is_postgresql(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://"))


def check_store_url(url: str) -> None:
    """Refuses a malformed URL. The messages leave the URL out, since it may hold a password."""
    if not url or re.search(r"[\x00-\x1f\x7f]", url):
        raise ValueError("needs a file's path or a postgresql:// URL, on one line")
    if is_postgresql(url):
        postgresql_options(url)
        return
    # What only looks like a URL would otherwise become a file that is named after its password.
    is_plainly_a_path = re.match(r"[.~]*/[^/]", url)
    may_hold_password = re.search(r":.*@|password=", url) and not is_plainly_a_path
    if re.match(r"[-+\w]*:|\w+=", url) or "://" in url or may_hold_password:
        raise ValueError("is neither a postgresql:// URL nor a file's path, such as /var/lib/kueue-gc/history.db")


def postgresql_options(url: str) -> dict[str, Any]:
    """Parses a URL as libpq does. It also refuses one in which part of a password may pass for the host or the
    database, since messages quote those."""
    if "@" in re.sub(r"^\w+://[^@/?#]*@", "", url):
        raise ValueError(_MALFORMED)
    if "password=" in url.rpartition("@")[2].partition("?")[0].lower():
        raise ValueError("has a password in its host or database; put a ? before its first parameter")
    if (options := _parse(url)) is None:
        raise ValueError(_what_is_wrong_with(url))
    return options


def _parse(url: str) -> dict[str, Any] | None:
    """Gives None for a malformed URL. libpq's own message would quote it, password and all."""
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    with suppress(Error, ValueError):
        options = conninfo_to_dict(url)
        if re.fullmatch("[0-9,]*", str(options.get("port", ""))):
            return options
    return None


def _what_is_wrong_with(url: str) -> str:
    """Names the first parameter that libpq refuses, unless that may be the rest of a password with an & in it."""
    start, _, query = url.partition("?")
    follows_password = False
    for parameter in query.split("&") if _parse(start) is not None else ():
        name = unquote(parameter.partition("=")[0])
        if _parse(f"postgresql://?{parameter}") is None:
            if follows_password:
                return "has a bad parameter after the password; write & in a password as %26"
            if "=" in parameter and re.fullmatch(r"[-.\w]{1,40}", name) and _parse(f"{name}=1") is None:
                return f"has the parameter {name}, which PostgreSQL's client does not know; drop or correct it"
            break
        follows_password |= "pass" in name or "secret" in name
    return _MALFORMED


def _checked(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    check_store_url(text)
    return SecretStr(text)


def _shown(url: SecretStr) -> str:
    text = url.get_secret_value()
    options = postgresql_options(text) if is_postgresql(text) else {}
    is_secret = any(re.search("password|secret|scram", name) for name in options)
    return str(url) if is_secret else text


def _not_only_minutes(keep: Any) -> Any:
    if isinstance(keep, str) and (match := _ONLY_MINUTES.fullmatch(keep)):
        months = f"{float(match[1]) * 30:g}d"
        raise ValueError(f"{keep[:80]!r} could be minutes or months; write days, as in {months}, or {match[1]}min")
    return keep


def format_keep(seconds: float) -> str:
    """Writes it in a form that `history.keep` accepts."""
    text = format_duration(seconds)
    return f"{text}in" if _ONLY_MINUTES.fullmatch(text) else text


_Keep = Annotated[values.TimeToLive, BeforeValidator(_not_only_minutes), PlainSerializer(format_keep, return_type=str)]


def _label_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for key in keys:
        if not is_label_key(key):
            raise ValueError(f"{key[:80]!r} is not a label's key, such as team or example.com/project")
    return keys


class HistorySettings(Section):
    url: Annotated[SecretStr, AfterValidator(_checked), PlainSerializer(_shown, return_type=str)] | None = None
    """A file's path (SQLite), or a postgresql:// URL, which is a secret if it holds a password. Null is off."""
    url_file: values.Text | None = None
    """A file that holds it instead, such as a mounted Secret."""
    keep: _Keep = values.written("400d")
    """How long a record outlives its Workload's removal, or never."""
    labels: Annotated[values.Words, AfterValidator(_label_keys)] = ()
    """Label keys to record, from the Workload, its owner or its Namespace, in that order."""
    namespace_labels: Annotated[values.Words, AfterValidator(_label_keys)] = ()
    """Label keys to record from the Namespace alone, so that a job cannot choose who pays."""

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if self.url and self.url_file:
            raise ValueError("url and urlFile are both set; drop one")
        return self

    @model_validator(mode="after")
    def _has_each_key_once(self) -> Self:
        if both := sorted(set(self.labels) & set(self.namespace_labels)):
            raise ValueError(
                f"{both[0]} is in both labels and namespaceLabels; drop it from labels, which a job can set"
            )
        return self

    @property
    def enabled(self) -> bool:
        return bool(self.url or self.url_file)

    def read_url(self) -> str:
        """Gives the store's path or URL, password included. It reads the file afresh, so a password can be changed."""
        if self.url:
            return self.url.get_secret_value()
        if not self.url_file:
            raise ConfigError("history is off; set history.url to a file's path or a postgresql:// URL")
        url = read_secret(self.url_file, "history.urlFile")
        try:
            check_store_url(url)
        except ValueError as error:
            raise ConfigError(f"history.urlFile: {self.url_file} {error}") from None
        return url
