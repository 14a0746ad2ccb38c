import itertools

import pytest

from pipelines.airflow.stable_files import Settling, files_digest, wait_until_settled
from pipelines.errors import TransientError
from pipelines.sources.manifest import Manifest, SourceFile


def listing(**sizes):
    return Manifest([SourceFile(name, "", name, size, "stamp", True) for name, size in sizes.items()])


def settled_at(listings):
    """Each new settled listing by the second at which it settled, with one listing a second."""
    settling, found = Settling(10), {}
    for second, now in enumerate(listings):
        if (settled := settling.settled(now, second)) and settled not in found.values():
            found[second] = settled
    return found


def test_a_file_settles_only_after_its_last_write():
    assert settled_at(listing(a=min(second, 100)) for second in range(200)) == {110: listing(a=100)}


def test_files_that_arrive_close_together_settle_together():
    listings = [listing(a=1)] * 6 + [listing(a=1, b=1)] * 6 + [listing(a=1, b=1, c=1)] * 60
    assert settled_at(listings) == {22: listing(a=1, b=1, c=1)}


def test_a_removal_settles_like_any_change():
    assert settled_at([listing(a=1)] * 20 + [listing()] * 20) == {10: listing(a=1), 30: listing()}


def test_a_steady_stream_of_new_files_does_not_hold_back_the_earlier_ones():
    found = settled_at(listing(**{f"f{n}": 1 for n in range(second + 1)}) for second in range(70))
    assert {second: len(settled.files) for second, settled in found.items()} == {30: 1, 60: 31}


def test_a_file_that_never_stops_changing_is_given_up_on():
    sizes = itertools.count()
    with pytest.raises(TransientError, match="has not stopped changing"):
        wait_until_settled(lambda: listing(a=next(sizes)), 0.001)


def test_the_digest_follows_names_sizes_and_stamps_only():
    (file,) = listing(a=1).files
    changes = [{}, {"path": "b"}, {"size": 2}, {"stamp": "later"}, {"sealed": False}]
    digests = [files_digest(Manifest([file._replace(**change)])) for change in changes]
    assert len(set(digests)) == 4 and digests[0] == digests[-1]
