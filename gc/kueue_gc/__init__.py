"""kueue-gc deletes the Kueue Workloads that nothing needs any more, and audits the queues.

The public interface is the command line, the config, the JSON and the metrics. These modules are internal.

Start at `app/cli.py` for the commands, or at `daemon/daemon.py` for the daemon. The `__init__.py` of `sweep` traces a
Workload to its delete, that of `history` an event to its hours, and that of `diagnosis` a job to why it is stuck.
"""

__version__ = "0.4.0"
