"""Carries out a plan: pace, check again, delete. What to delete is the core's business, not this package's."""
