"""This package is the command line. It only parses arguments and wires the other packages together."""
