"""Settings: where they come from, whether they make sense, and the policy that they amount to.

Nothing here talks to a cluster, so a bad config is refused before any request is made.
"""
