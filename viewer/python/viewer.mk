# The Python viewer is installed as it is written, so that its user can read and change it.
PYTHON_VIEWER := $(wildcard viewer/python/vmscope/*.py) viewer/python/vmscope/py.typed

all: $(PYTHON_VIEWER:viewer/python/%=$(BUILD)/share/vmscope/python/%)

$(BUILD)/share/vmscope/python/%: viewer/python/%
	@install -D -m 644 $< $@

# Debian's Pythons share one folder under /usr. Elsewhere each is asked where it looks.
PYTHON_SITES = $(if $(filter /usr /usr/,$(PREFIX)),lib/python3/dist-packages, \
  $(shell for python in /usr/bin/python3 python3 pypy3; do \
    $$python -I viewer/python/sites.py "$(PREFIX)" 2>/dev/null; done))
INSTALL_LINKS += $(addsuffix /vmscope=share/vmscope/python/vmscope,$(sort $(PYTHON_SITES)))

PACKAGES_test += pypy3
PACKAGES_test-install += pypy3 pypy3-venv python3-pip
PACKAGES_lint += mypy
LINTERS += lint-mypy

.PHONY: lint-mypy
lint-mypy:
	mypy --cache-dir $(BUILD)/lint/mypy viewer/python/vmscope $(wildcard viewer/python/*.py)
