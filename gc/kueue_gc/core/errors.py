"""These failures are expected. Each is shown as plain lines, with the cause and the fix, and no traceback.

ConfigError       the input is wrong; exit status 2
OperationError    the input is fine, and the work could not be done; exit status 1
  ClusterError    ... because of the cluster. api/errors.py says how, and what to do next.
"""


class ConfigError(Exception):
    """The usage, config or input is bad. The message says where, what is wrong, and what would be right."""


class OperationError(Exception):
    pass
