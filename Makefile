# Each target works as the first command in a fresh clone.
RUN = . scripts/bootstrap.sh &&

.PHONY: demo test lint constraints

demo:
	@$(RUN) imagectl -vr --agent oracle --sandbox bwrap

test:
	@$(RUN) pytest -n 2 $(ARGS)

lint:
	@EXTRAS=all; $(RUN) ruff check . && ruff format --check . && mypy

constraints:
	@$(RUN) uv pip compile -q --universal --all-extras --group dev --group browser --no-header --no-annotate pyproject.toml -o constraints.txt
