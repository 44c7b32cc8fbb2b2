"""This package has the rules: records, owner rules, policy and the plan.

Everything here is a pure function of its arguments. No I/O, no clock, no Kubernetes client.
"""
