"""Records what a build of kueue-gc offers, by running its command and rendering its chart.

A recording is a set of facts, one a line, such as `report --output accepts csv`. A later build is compatible if all
the facts still hold; it may have more. So a fact is as small as a change can be, and holds nothing that varies from
run to run, and no wording that is meant for people.
"""
