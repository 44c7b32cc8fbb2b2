"""Runs the history API."""

import asyncio

import click

from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.app.options import Options
from kueue_gc.console.memory import share_freed_memory
from kueue_gc.history.api.server import Server

_ASK_WITHIN = 5.0  # The API server gets this many seconds to review a query's access.


def serve(options: Options) -> None:
    if options.namespaces:
        raise click.UsageError("serve takes no --namespace, as RBAC decides who reads which")
    share_freed_memory()
    client = Client(Credentials(options.kubeconfig, options.context), _ASK_WITHIN, retries=False)
    asyncio.run(Server(options.config, client).run())
