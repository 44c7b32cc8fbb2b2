"""`make soak`: Jobs come and go on real Kueue while the daemon suffers faults and kills.

lives     what happens to each Job, and the record that is kept of it
chaos     the daemon behind the fault proxy
judge     the counts, from that record and the API server's audit log; it never asks the product
removers  who history says deleted each Workload, against that audit log
stores    the two kinds of store, and how each is taken away
hours     the judge's own sum of quota held, and what history makes of the same Jobs
"""
