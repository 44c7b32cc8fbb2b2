"""What each command does. `app/cli.py` declares its flags, and loads its module only when it runs.

An import inside a function is of something slow that only one output format or one mode needs.
"""
