"""Carving: taking a whole feature out of a working repository, and asking for it back.

`features` chooses, `removal` takes the code out, `specification` decides which tests are shown.
`source` makes the task of these.
"""
