"""From a submission to a verdict. docs/grading.md gives the rules and their limit."""
