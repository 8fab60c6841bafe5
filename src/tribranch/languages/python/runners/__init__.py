"""pytest, unittest, and a `run_tests()` of the user's own."""
