"""The functions of the C library that `run` overrides behave as they do alone."""

import os

import pytest

from native import play
from support import compile_c


def test_a_program_may_call_the_handler_that_it_found(tmp_path):
    assert play(tmp_path, "overridden.c", "chains_handlers").info()["samples"] > 100


@pytest.mark.parametrize("how", ["resets", "handles"])
def test_a_pending_signal_of_ours_does_not_outlive_our_handler(tmp_path, how):
    play(tmp_path, "overridden.c", "changes_actions_while_blocked", how)


def test_an_override_neither_takes_the_loaders_lock_nor_clears_its_error(tmp_path):
    library = compile_c("overridden.c", tmp_path / "library.so", "-shared", "-fPIC")
    play(tmp_path, "overridden.c", "loads_a_library", library, timeout=20)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can choose a thread's id")
def test_a_thread_with_the_id_of_an_ended_one_lives_and_is_sampled(tmp_path):
    profile = play(tmp_path, "overridden.c", "reuses_a_thread_id", flags=())
    share = profile.share("function", "heir", "total_percent") / 100
    assert share * profile.info()["cpu_seconds"] == pytest.approx(0.3, abs=0.06)


def test_a_child_is_sampled_though_another_thread_was_changing_its_user(tmp_path):
    profile = play(tmp_path, "overridden.c", "forks_beside_a_change_of_user", flags=())
    children = profile.report("process", "--name", "work_of_child", "--limit", 30)
    assert len([row for row in children if row["self"]]) == 20
