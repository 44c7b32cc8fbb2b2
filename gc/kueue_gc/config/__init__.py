"""This package reads the settings, checks that they make sense, and works out the policy that they amount to.

Start at `settings.py`, which declares them, and `load.py`, which reads them.

Nothing here talks to a cluster, so a bad config is refused before any request is made.
"""
