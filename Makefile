# Each target works as the first command in a fresh clone.
RUN = . scripts/bootstrap.sh &&
RUN_ALL = EXTRAS=all; $(RUN)

.PHONY: demo test lint bench soak constraints reference

demo:
	@$(RUN) imagectl -vr --agent oracle --sandbox bwrap

test:
	@$(RUN) pytest -n 3 --dist worksteal $(ARGS)

lint:
	@$(RUN_ALL) ruff check . && ruff format --check . && mypy && lint-imports --no-cache

bench:
	@$(RUN_ALL) uv venv -q --allow-existing .ci/tools/bench \
	  && uv pip install -q -p .ci/tools/bench swe-rex==1.4.0 mini-swe-agent==2.4.6 \
	  && python benchmarks/run.py $(ARGS)

soak:
	@$(RUN) python benchmarks/soak.py $(ARGS)

reference:
	@$(RUN) python scripts/reference.py

constraints:
	@$(RUN) uv pip compile -q --universal --all-extras --group dev --group browser \
	  --no-header --no-annotate pyproject.toml -o constraints.txt
