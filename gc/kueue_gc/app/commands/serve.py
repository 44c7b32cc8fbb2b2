import click

from kueue_gc.app.options import Options, common_options

_ASK_WITHIN = 5.0  # The API server gets this many seconds to review a query's access.


@click.command(short_help="Offer history through the Kubernetes API, for kubectl.")
@common_options
def serve(options: Options) -> None:
    """Offer history as workloadrecords and workloadusages, behind the Kubernetes API server. Never writes.

    The chart runs this when historyApi.enabled is set.

    \b
    Examples:
      kueue-gc serve --config config.yaml
    """
    from kueue_gc.app.exits import exit_on_signals

    exit_on_signals()
    if options.namespaces:
        raise click.UsageError("serve takes no --namespace, as RBAC decides who reads which")
    import asyncio

    from kueue_gc.api.client import Client
    from kueue_gc.api.credentials import Credentials
    from kueue_gc.history.api.server import Server

    client = Client(Credentials(options.kubeconfig, options.context), _ASK_WITHIN, retries=False)
    asyncio.run(Server(options.config, client).run())
