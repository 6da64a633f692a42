PYPY ?= pypy3
export PYPY

$(call copy,vm-plugin/hosts/pypy/site/sitecustomize.py,vm-plugin/hosts/pypy/site,share/vmscope/pypy)

PACKAGES_test += pypy3 python3-gunicorn python3-eventlet
PACKAGES_bench += pypy3
LINTERS += lint-mypy-pypy

lint-mypy-pypy:
	mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/lint/mypy-pypy \
	  vm-plugin/hosts/pypy/hooks.py vm-plugin/hosts/pypy/site/sitecustomize.py
