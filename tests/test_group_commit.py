import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError

from tests.harness.waiting import eventually
from webhooks.db import group_commit
from webhooks.errors import Invalid


def run_behind_a_held_commit(items, commit, monkeypatch):
    """The first call's commit is held until the rest have formed a group behind it."""
    monkeypatch.setattr(group_commit, "PATIENCE_SECONDS", 60)
    groups, release = [], threading.Event()

    def held(group):
        groups.append(sorted(group))
        release.wait()
        return commit(group)

    submit = group_commit.GroupCommit(held)
    with ThreadPoolExecutor(len(items) + 1) as pool:
        pool.submit(submit, 0)
        eventually(lambda: groups)
        futures = [pool.submit(submit, item) for item in items]
        eventually(lambda: len(submit._open.items) == len(items))
        release.set()
    return futures, groups[1:]


def doubled(group):
    if 13 in group:
        raise Invalid("item", "unlucky")
    return [2 * item for item in group]


def test_calls_that_arrive_together_share_a_commit_and_get_their_own_results(monkeypatch):
    futures, groups = run_behind_a_held_commit([1, 2, 3], doubled, monkeypatch)
    assert [future.result() for future in futures] == [2, 4, 6]
    assert groups == [[1, 2, 3]]


def test_a_bad_item_fails_alone(monkeypatch):
    (good, bad, also_good), _ = run_behind_a_held_commit([1, 13, 3], doubled, monkeypatch)
    assert (good.result(), also_good.result()) == (2, 6)
    with pytest.raises(Invalid, match="unlucky"):
        bad.result()


def test_a_commit_whose_fate_is_unknown_is_not_repeated(monkeypatch):
    def away(group):
        raise OperationalError("the connection was lost")

    futures, groups = run_behind_a_held_commit([1, 2], away, monkeypatch)
    assert all(isinstance(future.exception(), OperationalError) for future in futures)
    assert groups == [[1, 2]]


def test_a_commit_that_is_stuck_does_not_hold_up_later_calls():
    began, release = threading.Event(), threading.Event()

    def commit(group):
        if group == ["stuck"]:
            began.set()
            release.wait()
        return group

    submit = group_commit.GroupCommit(commit)
    with ThreadPoolExecutor(2) as pool:
        stuck = pool.submit(submit, "stuck")
        began.wait()
        try:
            assert pool.submit(submit, "later").result(timeout=30) == "later"
            assert not stuck.done()
        finally:
            release.set()
