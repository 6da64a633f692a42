# The Python viewer is installed as it is written, so that its user can read and change it.
$(call copy,$(wildcard $(addprefix viewer/python/vmscope/,*.py py.typed)),viewer/python,share/vmscope/python)

# Debian's Pythons share one folder under /usr. Elsewhere each is asked where it looks.
PYTHON_SITES = $(if $(filter /usr /usr/,$(PREFIX)),lib/python3/dist-packages, \
  $(shell for python in /usr/bin/python3 python3 pypy3; do \
    $$python -I viewer/python/sites.py "$(PREFIX)" 2>/dev/null; done))
INSTALL_LINKS += $(addsuffix /vmscope=share/vmscope/python/vmscope,$(sort $(PYTHON_SITES)))

PACKAGES_test += pypy3
PACKAGES_test-install += pypy3 pypy3-venv python3-pip
PACKAGES_lint += mypy
LINTERS += lint-mypy

lint-mypy:
	mypy --cache-dir $(BUILD)/lint/mypy viewer/python/vmscope $(wildcard viewer/python/*.py)
