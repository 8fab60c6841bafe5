"""Plays this folder's project through Inspect, on a scripted model, and prints the scores."""

import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import inspect_ai

import tribranch
from fake_model import model_service
from tribranch.trainers.inspect import inspect_task

with model_service() as service, tribranch.load(".").blocking() as session:
    os.environ |= {"LOCAL_BASE_URL": service.variables["OPENAI_BASE_URL"], "LOCAL_API_KEY": "none"}
    (log,) = inspect_ai.eval(inspect_task(session), model="openai-api/local/model", display="none")
scores = {sample.id: None if sample.error else sample.scores["hidden_tests"].value for sample in log.samples}
print(json.dumps({"scores": scores, "mean": log.results.scores[0].metrics["mean"].value}))
