"""Generating tests that a wrong fix fails, with golden as the oracle and no model.

A look-alike is a shown example on other inputs. It stays hidden, so that no special case passes.
A probe tries an edge of an example. It asks for more than the commit's tests did, so it is shown, and has a hidden
look-alike of its own.
"""
