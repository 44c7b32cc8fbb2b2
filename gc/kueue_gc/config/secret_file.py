"""Reads a secret, such as a token or a URL with a password, from the file that a setting names."""

from pathlib import Path

from kueue_gc.core.errors import ConfigError


def read_secret(path: str, setting: str) -> str:
    """Call this for each use, because a mounted Secret or token is replaced in place.

    The errors name the setting and not the path, in case the secret itself was put where its file's name belongs.
    """
    try:
        secret = Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise ConfigError(f"cannot read {setting}: {error.strerror}") from None
    except (ValueError, RuntimeError):  # The file is not UTF-8, or the path has a NUL or an unknown ~user.
        raise ConfigError(f"cannot read {setting}: it must name a file of plain text") from None
    if not (secret and secret.isprintable()):
        raise ConfigError(f"{setting} must hold one line of plain text")
    return secret
