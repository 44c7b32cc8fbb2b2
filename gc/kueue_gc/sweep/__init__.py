"""This package carries out a plan: it paces, checks again and deletes. The core decides what to delete."""
