"""Prints figures, and holds them against their targets."""

from statistics import median


class Figures:
    def __init__(self, runs):
        self.runs = range(runs)
        self.missed = []

    def show(self, what, values, unit, digits=0):
        """Gives the median."""
        each = ", ".join(f"{value:,.{digits}f}" for value in values)
        print(f"  {what:<62} {median(values):>10,.{digits}f} {unit:<5} [{each}]", flush=True)
        return median(values)

    def target(self, what, value, *, at_least=float("-inf"), at_most=float("inf")):
        met = at_least <= value <= at_most
        bound = f"at most {at_most:g}" if at_most < float("inf") else f"at least {at_least:g}"
        print(f"  {'met' if met else 'MISSED'}: {what} is {value:.4g}; the target is {bound}", flush=True)
        if not met:
            self.missed.append(what)
