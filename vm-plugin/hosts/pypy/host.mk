PYPY ?= pypy3
export PYPY

all: $(BUILD)/share/vmscope/pypy/sitecustomize.py

$(BUILD)/share/vmscope/pypy/%: vm-plugin/hosts/pypy/site/%
	@install -D -m 644 $< $@

PACKAGES_test += pypy3 python3-gunicorn python3-eventlet
PACKAGES_bench += pypy3
LINTERS += lint-mypy-pypy

.PHONY: lint-mypy-pypy
lint-mypy-pypy:
	mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/lint/mypy-pypy \
	  vm-plugin/hosts/pypy/hooks.py vm-plugin/hosts/pypy/site/sitecustomize.py
