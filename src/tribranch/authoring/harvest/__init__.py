"""`tribranch harvest`: mining, mutating and carving many repositories, in rounds, until there are enough tasks.

`plan` says how many tasks to ask of each repository in a round, and `harvester` makes and audits them.
"""
