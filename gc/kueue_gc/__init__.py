"""kueue-gc deletes the Kueue Workloads that nothing needs any more, and audits the queues.

The public interface is the command line, the config, the JSON and the metrics. These modules are internal.
"""

__version__ = "0.4.0"
