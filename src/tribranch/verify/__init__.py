"""From a submission to a verdict. docs/grading.md gives the rules and their limit.

A new rule goes where its question is answered:

- Which of a submission's files are used? protection/
- Which tests are required? expectation.py, from the runs of calibration.py. incidental.py has the exceptions.
- Is a test flaky? steadiness.py
- Was a run healthy, or was it a fault? run.py for one run, trial.py for its repeat, control.py for a 0.
- Was a pass earned? twins/
- What does a report earn? verifier.py, which applies all of these. What changes no result is in notes.py.
"""
