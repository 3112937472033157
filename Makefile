PYTHON ?= python3
BIN := .venv/bin
UV := .venv-uv/bin/uv

.PHONY: install demo test lint docs

install: .venv/installed

# uv finds or fetches the Python in .python-version, whichever one runs it.
$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable '.[all]'
	touch $@

demo: install
	$(BIN)/stitchmark demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/zensical build --strict
