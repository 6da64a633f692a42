"""The primitives label and remove_label, in a program that has no VM."""

from native import program
from stacks import percent, tallies, under
from support import record


def test_each_thread_has_its_own_labels_after_many_have_ended(tmp_path):
    found = tallies(record(tmp_path, program("labelled_threads.c"), flags=("--rate", 5000)))
    for function, labels in [("with_two", {"route": "/new", "user": ""}),
                             ("with_one", {"route": "/new"}), ("with_none", {})]:
        assert percent(under(found, function), lambda tally: tally.labels == labels) == 100
