"""The figures in docs/performance.md, each beside its baseline from the same run. They need Linux."""
