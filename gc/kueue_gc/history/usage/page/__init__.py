"""`usage -o html` makes one page that needs no script and fetches nothing."""
