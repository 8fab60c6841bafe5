"""Serves this folder's project, and plays it with verifiers' own `vf-eval` on a scripted model."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from endings import scripted
from fake_model import model_service, solver
from support import ROOT

serve = ["tribranch", "serve", "--http", "--port=0", "--token=secret", "--output=run"]
with model_service() as service, subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
    service.otherwise = scripted(solver)
    variables = {
        "TRIBRANCH_URL": server.stdout.readline().split()[-1],
        "TRIBRANCH_TOKEN": "secret",
        "PYTHONPATH": str(ROOT / "adapters/verifiers"),
        "HOME": os.getcwd(),
        **service.variables,
    }
    client = ["--client.base-url", variables["OPENAI_BASE_URL"], "--client.api-key-var", "OPENAI_API_KEY"]
    flags = ["--model", "local", "--no-push", "--no-rich", "--env.agent.runtime.type", "subprocess"]
    try:
        command = [Path(sys.argv[1]).with_name("vf-eval"), "tribranch-verifiers", *client, *flags]
        subprocess.run(command, env=os.environ | variables, check=True, timeout=300)
    finally:
        server.terminate()
