"""`make demo`: the real program, on a throwaway control plane."""
