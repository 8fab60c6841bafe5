"""Twins: tests that no right answer passes.

Code that the runner imports has the runner's powers. It can return an object that equals anything, read the
expected value from the test, or patch the runner. All such tricks pass a test whatever it expects. So we change
what one check of a test expects, and leave its inputs: that is a twin.

Each language only proposes twins. `search` keeps those that golden fails, and `exposure` tries them on a submission.
"""
