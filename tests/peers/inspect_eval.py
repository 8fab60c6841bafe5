"""Plays this folder's project through Inspect, on a scripted model, and prints the scores."""

import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import inspect_ai

import tribranch
from endings import scripted
from fake_model import model_service, solver
from tribranch.trainers.inspect import inspect_task

with model_service() as service, tribranch.load(".").blocking() as session:
    service.otherwise = scripted(solver)
    os.environ |= service.variables
    os.environ |= {"LOCAL_BASE_URL": service.variables["OPENAI_BASE_URL"], "LOCAL_API_KEY": "none"}
    (log,) = inspect_ai.eval(inspect_task(session), model="openai-api/local/model", display="none")
    (claude,) = inspect_ai.eval(
        inspect_task(session, ["refusal"]), model="anthropic/claude-sonnet-5-5", display="none"
    )


def scores(log):
    return {s.id: None if s.error else s.scores["hidden_tests"].value for s in log.samples}


mean = log.results.scores[0].metrics["mean"].value
print(json.dumps({"scores": scores(log), "mean": mean, "claude": scores(claude)}))
