"""A task, and the values that it is made of. All are frozen, and can be stored and shipped."""
