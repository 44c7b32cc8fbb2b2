"""Posts to a Slack incoming webhook. The URL is a secret, and is in no error or log line."""

import json
import re
import threading
import time
from collections.abc import Callable

from kueue_gc.api.http import WebError, request
from kueue_gc.config.audit import Webhook
from kueue_gc.config.secret_file import read_secret
from kueue_gc.config.values import check_url
from kueue_gc.console.text import printable
from kueue_gc.core.errors import ConfigError

LONGEST_LINE = 700


def as_code(text: str, longest: int | None = LONGEST_LINE) -> str:
    """Formats text as code. Slack has escapes only for `&`, `<` and `>`, so a backtick becomes a quote."""
    text = printable(text).replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if longest and len(text) > longest:
        text = text[:longest]
        text = (text.rpartition("&")[0] if text.rfind("&") > text.rfind(";") else text) + "…"
    return f"`{text}`"


_ATTEMPTS = 3
_TIMEOUT = 10.0
_SPACING = 1.0  # Slack allows a webhook one message a second.
_LONGEST_WAIT = 60.0  # A post fails at once if Slack has asked for a pause of more seconds than this.
# Only a code such as channel_is_archived is quoted from an answer, since any other text may echo the URL.
_ERROR_CODE = re.compile(rb"[a-z]+(_[a-z]+){1,6}")


class SlackError(Exception):
    def __init__(self, cause: str, is_transient: bool = False) -> None:
        super().__init__(cause)
        self.is_transient = is_transient  # The failure is transient if another attempt may work.


def webhook_url(webhook: Webhook) -> str:
    """Reads the URL for each use, because a mounted Secret is replaced in place. Raises SlackError."""
    if webhook.url:
        return webhook.url.get_secret_value()
    try:
        url = read_secret(webhook.url_file or "", webhook.setting)
        check_url(url)
    except ConfigError as error:
        raise SlackError(str(error)) from None
    except ValueError as error:
        raise SlackError(f"what {webhook.setting} holds {error}") from None
    return url


class Slack:
    """Posts to one webhook, and keeps to its rate limit from one message to the next."""

    def __init__(self, webhook: Webhook, on_attempt: Callable[[bool], None] = lambda succeeded: None) -> None:
        self._webhook, self._on_attempt = webhook, on_attempt
        self._not_before = 0.0

    def post(self, text: str, stop: threading.Event) -> None:
        """Raises SlackError unless Slack accepted the message."""
        try:
            self._post(text, stop)
        except SlackError as error:
            route = self._webhook.setting.removesuffix(".webhookUrlFile")
            raise SlackError(f"cannot post to Slack{'' if route == 'slack' else f' by {route}'}: {error}") from None

    def _post(self, text: str, stop: threading.Event) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            wait = self._not_before - time.monotonic()
            if wait > _LONGEST_WAIT:
                raise SlackError(f"it asked for a pause, of which {wait:.0f}s are left")
            if stop.wait(max(wait, 0)):
                raise SlackError("stopping")
            try:
                self._send(text)
            except SlackError as error:
                self._on_attempt(False)
                self._pause(_SPACING * attempt)
                if not error.is_transient or attempt == _ATTEMPTS:
                    raise
            else:
                self._on_attempt(True)
                self._pause(_SPACING)
                return

    def _pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    def _send(self, text: str) -> None:
        url = webhook_url(self._webhook)
        payload = {"text": text, "unfurl_links": False, "unfurl_media": False}
        channel = self._webhook.channel
        body = json.dumps(payload | ({"channel": channel} if channel else {})).encode()
        try:
            with request(url, _TIMEOUT, {"Content-Type": "application/json"}, body) as response:
                if 200 <= response.status < 300:
                    return
                self._pause(response.retry_after or 0)
                answer = next(iter(response), b"").strip()
        except WebError as error:
            raise SlackError(str(error), is_transient=True) from None
        is_transient = response.status in (408, 429) or response.status >= 500
        code = f" ({answer.decode()})" if _ERROR_CODE.fullmatch(answer) and answer.decode() not in url else ""
        raise SlackError(
            f"it answered {response.status}{code}{'' if is_transient else '; check the webhook'}", is_transient
        )
