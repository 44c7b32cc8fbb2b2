"""This package is the command line. It only parses arguments and wires the other packages together.

Start at `cli.py`, which declares the commands. What each one does is in `commands/`.
"""
