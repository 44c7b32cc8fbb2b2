"""These are the settings of history: where its store is, and what it keeps."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, PlainSerializer, SecretStr, model_validator

from kueue_gc.config import values
from kueue_gc.config.values import Section
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key

# This finds the user and the password. urlsplit must not see them, as it would take [ or ] for part of an address.
_CREDENTIALS = re.compile(r"(?:(?<=^postgresql:)|(?<=^postgres:))//([^@/?#]*)@")


def is_postgresql(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://"))


def check_store_url(url: str) -> None:
    """Refuses a malformed URL. The messages leave the URL out, since it may hold a password."""
    if not url or re.search(r"[\x00-\x1f\x7f]", url):
        raise ValueError("needs a file's path or a postgresql:// URL, on one line")
    if not is_postgresql(url):
        # This includes what only looks like a URL, which would otherwise become a file named after its password.
        is_plainly_a_path = re.match(r"[.~]*/[^/]", url)
        may_hold_password = re.search(r":.*@|password=", url) and not is_plainly_a_path
        if re.match(r"[-+\w]*:|\w+=", url) or "://" in url or may_hold_password:
            raise ValueError("is neither a postgresql:// URL nor a file's path, such as /var/lib/kueue-gc/history.db")
        return
    try:
        rest = _CREDENTIALS.sub("//", url)
        urlsplit(rest)
        # An unescaped @ / ? or # in a password would move part of it to where a message may quote it.
        good = "@" not in rest
    except ValueError:
        good = False
    if not good:
        raise ValueError("is not like postgresql://USER:PASSWORD@HOST/DATABASE; percent-encode any other @ / ? or #")
    if "password=" in rest.partition("?")[0].lower():  # Messages quote the host and the database.
        raise ValueError("has a password in its host or database; put a ? before its first parameter")


def _checked(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    check_store_url(text)
    return SecretStr(text)


def _shown(url: SecretStr) -> str:
    text = url.get_secret_value()
    if not is_postgresql(text):
        return text
    credentials, parameters = _CREDENTIALS.search(text), parse_qs(text.partition("?")[2])
    has_password = (credentials and ":" in credentials[1]) or any("password" in key.lower() for key in parameters)
    return str(url) if has_password else text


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
    keep: values.TimeToLive = values.written("400d")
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
        try:
            url = Path(self.url_file).read_text(encoding="utf-8-sig", errors="replace").strip()
            check_store_url(url)
        except OSError as error:
            raise ConfigError(f"history.urlFile: cannot read {self.url_file}: {error.strerror}") from None
        except ValueError as error:
            raise ConfigError(f"history.urlFile: {self.url_file} {error}") from None
        return url


NEEDS_CLUSTER_NAME = "history in PostgreSQL needs clusterName, as several clusters may share one database"
