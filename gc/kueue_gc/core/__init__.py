"""This package has the rules: records, owner rules, policy and the plan.

Start at `plan.py`. For each Workload it gathers the facts (`facts.py`), and asks the decision table (`decision.py`).

Everything here is a pure function of its arguments, and uses no I/O, clock or Kubernetes client.
"""
