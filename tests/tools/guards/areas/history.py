"""These guards keep a Workload until history has its record, and keep that record true."""

from tests.tools.guards.guard import Guard

_JOURNAL, _CLAIM = "history/recording/journal.py", "history/recording/claim.py"
_WRITER, _RECORDER = "history/recording/batch_writer.py", "history/recording/recorder.py"
_INTENTS = "history/recording/intents.py"
_TESTS = "tests/history/recording/"
_JOURNAL_TESTS, _ORDERS = _TESTS + "test_journal.py", _TESTS + "test_journal_orders.py"
_CLAIM_TESTS, _COMMANDS = _TESTS + "test_claim.py", "tests/history/recording/test_commands.py"

_OF_THE_JOURNAL = (
    Guard(
        "no-record-no-delete",
        "history/recording/deletes.py",
        "if recorded_version == self.resource_version:",
        "if True:",
        _JOURNAL_TESTS,
        "does_not_have",
    ),
    Guard(
        "intent-in-the-gate",
        "sweep/collector.py",
        "self._journal.check(workload)",
        "pass",
        _COMMANDS,
        "between_the_recheck_and_the_write",
    ),
    Guard(
        "intent-goes-stale",
        _JOURNAL,
        " or self._monotonic() - entry.began_at > max_age",
        "",
        _JOURNAL_TESTS,
        "old_intent",
    ),
    Guard(
        "intent-after-failure",
        _JOURNAL,
        " and entry.failures == entry.recorder.failures",
        "",
        _JOURNAL_TESTS,
        "no_longer_counts",
    ),
    Guard("intent-is-saved", _INTENTS, "store.save(opened, found)", "pass", _JOURNAL_TESTS, "pace_needs"),
    Guard("unused-intents-withdrawn", _JOURNAL, "self.finish(uid, Effect.NONE)", "pass", _JOURNAL_TESTS, "unused_ones"),
    Guard(
        "lost-answer-stays-open",
        "sweep/journal.py",
        "if attempts.may_have_written",
        "if False",
        _ORDERS,
        "answer_was_lost",
    ),
    Guard(
        "answer-passes-a-full-backlog",
        "history/recording/events.py",
        "DeleteFinished | CoverageLost)",
        "CoverageLost)",
        _JOURNAL_TESTS,
        "backlog_is_full",
    ),
    Guard(
        "slow-watch-reopens-nothing",
        _WRITER,
        " and (event.listed or is_new_and_alive)",
        "",
        _JOURNAL_TESTS,
        "slow_watch",
    ),
    Guard(
        "confirmed-outlasts-a-list",
        "history/records/apply.py",
        "None if was_restored else record.state.deleted_for",
        "None",
        _JOURNAL_TESTS,
        "only_seems",
    ),
    Guard(
        "labels-before-delete",
        _JOURNAL,
        "entry.recorder.handler.namespaces.is_awaited(entry.record.namespace)",
        "False",
        _JOURNAL_TESTS,
        "labels_of_its_namespace",
    ),
    Guard(
        "journal-is-used",
        "history/recording/service.py",
        "return Journal(lambda: self.recorder)",
        "return None",
        _COMMANDS,
        "once_deletes_nothing_without_its_store",
    ),
)

_OF_THE_RECORDS = (
    Guard(
        "list-after-catching-up",
        "history/recording/recorder.py",
        "self.handler.owe_lists(True)",
        "self.handler.needs_list.set()",
        _COMMANDS,
        "nothing_of_a_stalled_watch",
    ),
    Guard(
        "owners-label-never-backdated",
        "history/recording/owners.py",
        "earliest = self._pending_since[record.uid]",
        "earliest = 0.0",
        _TESTS + "test_namespaces.py",
        "keeps_its_past",
    ),
    Guard(
        "job-cannot-choose-who-pays",
        _WRITER,
        "without_own_labels(record, self._claim.label_keys.namespace_labels, event.at)",
        "record",
        _TESTS + "test_related_objects.py",
        "moves_to_namespace_labels",
    ),
    Guard(
        "label-as-it-was-queued",
        "history/recording/namespaces.py",
        "entry.version = NamespaceVersion(facts, now)",
        "entry.version.facts = facts",
        _TESTS + "test_namespaces.py",
        "began_under",
    ),
    Guard(
        "history-stale-writer",
        _WRITER,
        "self._store.save(records, loaded)",
        "self._store.save(records)",
        _TESTS + "test_writers.py",
        "a_writer_that_was_held_up",
    ),
    Guard(
        "history-outvotes-a-clock",
        "history/recording/handler.py",
        "if abs(wall - server) <= _AGREEMENT:",
        "if True:",
        _TESTS + "test_clocks.py",
        "outvoted",
    ),
    Guard(
        "history-outlasts-a-reload",
        "history/recording/service.py",
        "self._unsaved = recorder.backlog",
        "pass",
        _COMMANDS,
        "reload_during_an_outage",
    ),
)

_OF_WHO_MAY_WRITE = (
    Guard("name-is-one-clusters", _CLAIM, "raise OperationError(refusal)", "pass", _CLAIM_TESTS, "with_a_uid"),
    Guard("rebuilt-cluster-is-noticed", _RECORDER, "self._claim.doubt_cluster()", "pass", _CLAIM_TESTS, "is_rebuilt"),
    Guard(
        "unbound-name-is-checked", _CLAIM, "self._compare_workloads(store, now)", "pass", _CLAIM_TESTS, "without_a_uid"
    ),
    Guard(
        "dry-run-binds-nothing",
        _CLAIM,
        " and not (self._is_dry_once and store.has_cluster(self._name))",
        "",
        _CLAIM_TESTS,
        "without_a_uid",
    ),
    Guard(
        "daemons-records-are-its-own",
        _CLAIM,
        "if not self._is_daemon and entry.daemon_is_recording(now):",
        "if False:",
        _CLAIM_TESTS,
        "beside_a_daemon",
    ),
    Guard(
        "second-daemon-waits", _CLAIM, "if self._may_be_a_second_daemon:", "if False:", _CLAIM_TESTS, "second_daemon"
    ),
    Guard(
        "narrower-run-ends-nothing",
        _WRITER,
        "if left_the_scope and not self._watching:",
        "if False:",
        _CLAIM_TESTS,
        "narrower_run",
    ),
    Guard(
        "run-takes-daemons-labels",
        _RECORDER,
        "self._claim.take_daemons_label_keys(store, self.now())",
        "pass",
        _CLAIM_TESTS,
        "takes_its_labels",
    ),
    Guard(
        "shorter-keep-waits",
        "history/store/clusters.py",
        "max(configured, self.keep or 0.0)",
        "configured",
        _CLAIM_TESTS,
        "the_longer",
    ),
    Guard(
        "dry-run-prunes-nothing",
        _CLAIM,
        "not self._is_dry_once and self.access",
        "self.access",
        _CLAIM_TESTS,
        "the_longer",
    ),
)

GUARDS = (*_OF_THE_JOURNAL, *_OF_THE_RECORDS, *_OF_WHO_MAY_WRITE)
