"""Each command has a module here.

Each imports what it needs inside the command, so that `--help` is instant and the daemon stays small.
"""
