PACKAGES_test += $(call unless_found,node,nodejs)
PACKAGES_bench += $(call unless_found,node,nodejs)

RELEASES += nodejs=16 nodejs=18 nodejs=20 nodejs=22 nodejs=24 nodejs
TESTS_nodejs := $(addprefix tests/hosts/,test_node.py test_node_shares.py test_switches.py \
  long_runs.py) -k node
