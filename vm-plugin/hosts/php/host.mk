PACKAGES_test += php-parser

RELEASES += php
TESTS_php := $(addprefix tests/hosts/,test_php.py test_switches.py long_runs.py) -k php
