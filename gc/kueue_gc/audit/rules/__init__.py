"""The audit's rules: figures, thresholds, findings and what is news. No I/O and no clock."""
