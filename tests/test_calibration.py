"""What a calibration costs, and what it is handed."""

from support import MENDED, NEW_TESTS, START, repository
from tribranch.task.suite import Suite
from tribranch.verify.calibration import calibrate, run_golden
from tribranch.verify.trial import Trial


def test_a_report_that_inference_left_spares_one_run_of_golden(project, tmp_path, monkeypatch):
    repo = repository(
        tmp_path / "repo", START, test={"tests/test_new.py": NEW_TESTS}, golden={"shapes/plane.py": MENDED}
    )
    workspaces = project.load(repo=str(repo)).workspaces
    suite = Suite(test_command=f"python -m pytest tests/test_new.py # {tmp_path}")
    trial = Trial(workspaces, workspaces.trees("main", "test", "golden"), suite)
    left = run_golden(trial)
    workspaces.catalog.leave_report(trial.key, left)
    observed = []

    def noting(changes, seen=None, options=None):
        observed.append(bool(options and options.observe))
        return Trial.run(trial, changes, seen, options)

    monkeypatch.setattr(trial, "run", noting)
    calibration = calibrate(trial)
    assert calibration.golden == left and calibration.mended
    assert observed and not any(observed)
    assert workspaces.catalog.take_report(trial.key) is None
