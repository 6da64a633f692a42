# The Python viewer is installed as it is written, so that its user can read and change it.
PYTHON_VIEWER := $(wildcard viewer/python/vmscope/*.py) viewer/python/vmscope/py.typed

all: $(PYTHON_VIEWER:viewer/python/%=$(BUILD)/share/vmscope/python/%)

$(BUILD)/share/vmscope/python/%: viewer/python/%
	@install -D -m 644 $< $@

PACKAGES_test += pypy3 python3-pip git
PACKAGES_lint += mypy
LINTERS += lint-mypy

.PHONY: lint-mypy
lint-mypy:
	mypy --cache-dir $(BUILD)/lint/mypy viewer/python/vmscope $(wildcard viewer/python/*.py)
