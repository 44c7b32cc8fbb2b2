class ConfigError(Exception):
    """Bad usage, config or input. The message says where, what is wrong, and what would be right."""
