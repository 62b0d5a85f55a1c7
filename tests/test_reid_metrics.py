import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.reid import evaluate, verify_pairs
from zoo.reid.gallery import _highest
from zoo.reid.metrics import stranger_threshold


def at_angles(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def unit_noise(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, 16)).astype("float32")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_hits_at_ranks_1_2_4_and_7():
    # The first photo is from the query's own camera, and does not count.
    identities, cameras = [7, 7, 7, 0, 7, 0, 3, 7], [1, 2, 2, 1, 3, 2, 2, 2]
    scores = evaluate(
        [[1, 0]], [7], at_angles(np.arange(8) / 10), identities, query_cameras=[1], gallery_cameras=cameras
    )
    assert (scores.rank1, round(scores.mean_average_precision, 4), scores.cross_camera) == (1, 0.8304, True)


@given(st.integers(0, 999))
def test_it_agrees_with_sorting_the_whole_gallery(seed):
    rng, vectors = np.random.default_rng(seed), unit_noise(60, seed)
    ids, cameras = rng.integers(9, size=60), rng.integers(2, size=60)
    hits = []
    for query in range(20):
        ranked = 20 + np.argsort(-vectors[20:] @ vectors[query])
        ranked = ranked[(ids[ranked] != ids[query]) | (cameras[ranked] != cameras[query])]
        hits.append(np.flatnonzero(ids[ranked] == ids[query]) + 1)
    hits = [ranks for ranks in hits if len(ranks)]
    got = evaluate(
        vectors[:20], ids[:20], vectors[20:], ids[20:], query_cameras=cameras[:20], gallery_cameras=cameras[20:]
    )
    assert (got.queries, got.unmatched) == (len(hits), 20 - len(hits))
    assert [got.rank1, got.rank5, got.rank10] == [np.mean([ranks[0] <= k for ranks in hits]) for k in (1, 5, 10)]
    assert got.mean_average_precision == pytest.approx(np.mean([np.mean(np.arange(1, len(r) + 1) / r) for r in hits]))


def test_one_camera_and_a_query_without_a_match_are_reported():
    scores = evaluate(at_angles([0, 0.1, 1, 1.1, 2]), list("aabbc"), query_cameras=[1] * 5)
    assert (scores.rank1, scores.queries, scores.unmatched, scores.cross_camera) == (1, 4, 1, False)
    with pytest.raises(zoo.ZooError, match="no query has a match"):
        evaluate(unit_noise(3), list("abc"))


def test_a_collapsed_embedder_gains_nothing_from_the_order_of_the_photos():
    assert evaluate(np.ones((4, 3)), list("aabb")).rank1 == 0
    with pytest.raises(zoo.ZooError, match="finite"):
        evaluate(np.full((4, 3), np.nan), list("aabb"))


def test_memory_does_not_grow_with_queries_times_gallery():
    vectors = unit_noise(8000)
    tracemalloc.start()
    evaluate(vectors, np.arange(8000) // 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 * 4 / 5


def test_each_fold_is_judged_by_the_threshold_of_the_others():
    same, first = np.arange(100) % 2 == 0, at_angles(np.zeros(100))
    angles = np.where(same, 0.2, 1.0)
    assert verify_pairs(first, at_angles(angles), same) == (1, 0)
    angles[:10] += 0.7  # this fold could be parted, but not where the others are
    assert verify_pairs(first, at_angles(angles), same) == pytest.approx((0.95, 0.05))


def test_the_threshold_lets_one_stranger_in_twenty_pass():
    gallery, identities = unit_noise(2000), (np.arange(2000) // 4).astype(str)
    best = (unit_noise(2000, seed=1) @ gallery.T).max(axis=1)
    assert np.mean(best > stranger_threshold(gallery, identities)) == pytest.approx(0.05, abs=0.02)
    assert stranger_threshold(gallery[:16], identities[:16]) is None


@given(st.integers(1, 9000), st.integers(1, 12), st.integers(2, 10**6))
def test_the_highest_scores_are_those_of_a_full_sort(size, count, levels):
    scores = np.random.default_rng(size).integers(levels, size=size).astype("float32")
    np.testing.assert_array_equal(_highest(scores, count), np.argsort(-scores, kind="stable")[:count])
