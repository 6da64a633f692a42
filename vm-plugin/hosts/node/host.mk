PACKAGES_test += $(call unless_found,node,nodejs)
PACKAGES_bench += $(call unless_found,node,nodejs)

# To save time, the tests with these words in their names run only on the installed release.
NODE_TESTED_ONCE := a_worker or in_no_file or what_it_is_alone or inline_map or an_original or \
  off_or_bad or without_lines or once_replaced or sees_nothing or overruled or size_of_files or \
  is_taken or only_has_the_name

RELEASES += nodejs=16 nodejs=18 nodejs=22 nodejs=24 nodejs
TESTS_nodejs := $(addprefix tests/hosts/,test_node.py test_node_shares.py test_switches.py \
  long_runs.py) --dist loadfile -k 'node and not ($(NODE_TESTED_ONCE))'
