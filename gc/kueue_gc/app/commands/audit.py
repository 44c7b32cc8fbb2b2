import json
import sys
from dataclasses import replace

import click

from kueue_gc.app.exit_status import ExitStatus
from kueue_gc.app.options import Options, common_options, output_option
from kueue_gc.console.text import complain
from kueue_gc.core.errors import ConfigError


@click.command()
@common_options
@output_option("table", "json")
@click.option("--notify", is_flag=True, help="Also send the result to Slack, whatever it is.")
@click.option("--all", "every_finding", is_flag=True, help="List every finding in the table.")
def audit(options: Options, output: str, notify: bool, every_finding: bool) -> None:
    """Show which queues are in trouble, and why. Never writes.

    The exit status is 0 for NOMINAL, 3 for ALERT, and 1 for UNKNOWN or a failed post.

    \b
    Examples:
      kueue-gc audit
      kueue-gc audit -o json | jq .degraded_cluster_queues
      kueue-gc audit --config config.yaml --notify
    """
    from kueue_gc.audit.auditor import Auditor
    from kueue_gc.audit.document import audit_document
    from kueue_gc.audit.notify import post_audit
    from kueue_gc.audit.rules.audit import AuditStatus

    settings = options.settings()
    if notify and not settings.slack.configured:
        raise ConfigError("--notify needs a webhook; set slack.webhookUrlFile, or KUEUE_GC_SLACK__WEBHOOK_URL")
    cluster = options.connect(settings)
    name = cluster.name(settings.cluster_name)
    result = Auditor().audit(cluster, settings)
    if options.namespaces:
        note = "--namespace does not narrow an audit, since queues span namespaces; audit.clusterQueues does"
        result = replace(result, warnings=(note, *result.warnings))

    if output == "json":
        click.echo(json.dumps(audit_document(result, name), indent=2))
    else:
        from kueue_gc.audit.table import write_audit_table

        write_audit_table(result, name, every_finding)
    status = {
        AuditStatus.NOMINAL: ExitStatus.FINE,
        AuditStatus.ALERT: ExitStatus.ALERT,
        AuditStatus.UNKNOWN: ExitStatus.FAILED,
    }[result.status]
    errors = list(result.errors)
    if notify and (unsent := post_audit(result, name, settings.slack)):
        errors += unsent
        status = ExitStatus.FAILED
    for line in errors:
        complain(line)
    sys.exit(status)
