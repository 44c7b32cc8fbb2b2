"""`usage -o html`: one page that needs no script and fetches nothing."""
