import json
import sys
from dataclasses import replace

import click

from kueue_gc.app.dump_source import read_dumps
from kueue_gc.app.exits import ExitStatus
from kueue_gc.app.options import Options
from kueue_gc.config.settings import Settings
from kueue_gc.console.text import complain
from kueue_gc.core.errors import ConfigError
from kueue_gc.diagnosis.audit.document import audit_document
from kueue_gc.diagnosis.audit.summary import Audit, AuditStatus, make_audit
from kueue_gc.diagnosis.reading.snapshot import read_snapshot


def audit(
    options: Options, output: str, notify: bool, every_finding: bool, at: float | None, dumps: tuple[str, ...]
) -> None:
    settings = options.settings()
    if notify and not settings.slack.configured:
        raise ConfigError("--notify needs a webhook; set slack.webhookUrlFile, or KUEUE_GC_SLACK__WEBHOOK_URL")
    result, name = _audit_dump(options, settings, at, dumps) if dumps else _audit_cluster(options, settings, at)
    if options.namespaces:
        note = "--namespace does not narrow an audit, since queues span namespaces; audit.clusterQueues does"
        result = replace(result, warnings=(note, *result.warnings))

    if output == "json":
        click.echo(json.dumps(audit_document(result, name), indent=2))
    else:
        from kueue_gc.diagnosis.audit.table import write_audit_table

        write_audit_table(result, name, every_finding)
    status = {
        AuditStatus.NOMINAL: ExitStatus.FINE,
        AuditStatus.ALERT: ExitStatus.ALERT,
        AuditStatus.UNKNOWN: ExitStatus.FAILED,
    }[result.status]
    errors = list(result.errors)
    if notify:
        from kueue_gc.diagnosis.audit.slack import post_audit

        if unsent := post_audit(result, name, settings.slack):
            errors += unsent
            status = ExitStatus.FAILED
    for line in errors:
        complain(line)
    sys.exit(status)


def _audit_cluster(options: Options, settings: Settings, at: float | None) -> tuple[Audit, str | None]:
    from kueue_gc.diagnosis.audit.auditor import Auditor

    cluster = options.connect(settings)
    name = cluster.name(settings.cluster_name)
    return Auditor().audit(cluster, settings, at), name


def _audit_dump(
    options: Options, settings: Settings, at: float | None, dumps: tuple[str, ...]
) -> tuple[Audit, str | None]:
    source = read_dumps(options, settings, dumps, at)
    source.refuse_unless_auditable()
    return make_audit(read_snapshot(source, settings.audit), settings.audit, source.now()), source.name
