# The tests embed Debian's libpython, which libpython3-dev brings whatever its release.
PACKAGES_test += libpython3-dev python3-greenlet

# Debian has 3.11 and 3.13.
RELEASES += python=3.12 python=3.14 python python-freethreading
TESTS_python := tests/hosts/test_cpython.py -k 'not (debian or wall)' --dist loadfile
TESTS_python-freethreading := $(TESTS_python)
