"""This is the shell of an HTML page that needs no network."""
