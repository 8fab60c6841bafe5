"""From refs to files in a sandbox, and back again as a submission."""
