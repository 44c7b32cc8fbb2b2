"""These guards keep each tenant to their own history."""

from tests.tools.guards.guard import Guard

_TRUST = "tests/serve/test_trust.py"
_KUBECTL = "tests/serve/test_with_kubectl.py"
_ANSWERS = "tests/serve/test_what_answers_tell.py"
_WIDENING = "no_parameter and sqlite"

GUARDS = (
    Guard(
        "api-peer",
        "serve/routes.py",
        "front_proxy.check_peer(verified_by, _common_names(request))",
        "pass",
        _TRUST,
        "not_the_api_servers",
    ),
    Guard(
        "api-certificate", "serve/front_proxy.py", "common_names is not None and ", "", _TRUST, "any_name_is_allowed"
    ),
    Guard(
        "api-present-authority",
        "serve/front_proxy.py",
        " and verified_by == self.authority",
        "",
        _TRUST,
        "any_name_is_allowed",
    ),
    Guard(
        "api-allowed-names",
        "serve/front_proxy.py",
        "is_signed and is_allowed",
        "is_signed",
        _TRUST,
        "not_the_api_servers",
    ),
    Guard(
        "api-not-users-ca",
        "serve/front_proxy.py",
        'data.get("requestheader-client-ca-file", "")',
        'data["requestheader-client-ca-file"] + data["client-ca-file"]',
        _TRUST,
        "not_the_api_servers",
    ),
    Guard("api-review", "serve/access.py", "if not allowed:", "if False:", _TRUST, "each_query_is_reviewed"),
    Guard(
        "api-unanswered-review",
        "serve/access.py",
        'raise unavailable("the API server did not say whether you may read this") from None',
        "allowed = True",
        _TRUST,
        "without_a_review and subjectaccessreviews",
    ),
    Guard(
        "api-unread-namespace",
        "serve/access.py",
        'raise unavailable("the Namespace cannot be read, so nobody can tell which records are its own") from None',
        "return View(cluster, question.namespace)",
        _TRUST,
        "without_a_review and namespaces",
    ),
    Guard(
        "api-absent-namespace",
        "serve/access.py",
        "            return None\n",
        "            return View(cluster, question.namespace)\n",
        _KUBECTL,
        "absent_namespace and sqlite",
    ),
    Guard(
        "api-plain-namespace",
        "serve/routes.py",
        "([a-z0-9][-a-z0-9]{{0,62}})",
        "([^/]+)",
        _TRUST,
        "never_taken_for_a_glob",
    ),
    Guard("api-own-cluster", "serve/access.py", "clusters=(self.cluster,)", "clusters=()", _KUBECTL, _WIDENING),
    Guard(
        "api-own-namespace",
        "serve/access.py",
        "namespaces=(self.namespace,)",
        "namespaces=query.namespaces or (self.namespace,)",
        _KUBECTL,
        _WIDENING,
    ),
    Guard(
        "api-earlier-holder",
        "serve/access.py",
        "created_since=self.created_since",
        "created_since=None",
        _KUBECTL,
        _WIDENING,
    ),
    Guard(
        "api-preemptor",
        "serve/records.py",
        "view.redact(record.life)",
        "record.life",
        _KUBECTL,
        "preemptor_is_named and sqlite",
    ),
    Guard(
        "api-review-of-the-user",
        "serve/access.py",
        "question.name, question.user)",
        "question.name)",
        _TRUST,
        "each_query_is_reviewed",
    ),
    Guard("api-review-of-the-verb", "serve/access.py", '"get" if self.name else "list"', '"get"', _TRUST, "very_verb"),
    Guard(
        "api-review-of-the-resource",
        "serve/access.py",
        "question.verb, question.resource, question.namespace",
        'question.verb, replace(question.resource, plural="workloadusages"), question.namespace',
        _TRUST,
        "very_verb",
    ),
    Guard(
        "api-unnamed-cluster",
        "serve/access.py",
        "clusters=(self.cluster,)",
        "clusters=(self.cluster,) if self.cluster else ()",
        _TRUST,
        "without_a_cluster_name",
    ),
    Guard(
        "api-earlier-holders-usage",
        "history/store/run_groups.py",
        "if self._query.created_since is not None:",
        "if False:",
        _KUBECTL,
        _WIDENING,
    ),
    Guard(
        "api-queue-figures",
        "history/query.py",
        "not replace(self, clusters=(), queues=()).narrows",
        "True",
        _TRUST,
        "queues_figures",
    ),
    Guard(
        "api-token-in-the-view",
        "serve/records.py",
        "view.limit(RecordQuery(uid=uid))",
        "RecordQuery(uid=uid)",
        _ANSWERS,
        "record_of_others and sqlite",
    ),
    Guard(
        "api-own-resources",
        "serve/usages.py",
        "usage.byte_resources & used",
        "usage.byte_resources",
        _ANSWERS,
        "resources_of_others and sqlite",
    ),
    Guard(
        "api-own-runs", "serve/usages.py", "own_runs=True", "own_runs=False", _ANSWERS, "workers_recorded and sqlite"
    ),
    Guard(
        "api-own-waits",
        "history/store/run_groups.py",
        "own_wait if self._own_runs else wait_before",
        "wait_before",
        _ANSWERS,
        "managers_cluster and sqlite",
    ),
)
