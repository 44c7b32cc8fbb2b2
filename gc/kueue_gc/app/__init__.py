"""The command line and the daemon. Wiring only: no rule about Workloads belongs here."""
