"""Exact brute-force neighbour search, with a single-precision prefilter. Distances are squared.

The reference rows are split into chunks and the query rows into blocks. For each chunk and block,
`_Prefilter` selects candidate pairs by approximate distance. The exact distances of those pairs
are then merged into the best matches so far.
"""

from functools import cached_property
from itertools import repeat
from math import ceil, isqrt

import numpy as np
lazy from scipy import sparse

from costkit.decision.arrays import Floats, Ints
from costkit.frames import take_rows
from costkit.parallel import open_thread_map
from costkit.sampling import matrices
from costkit.sampling.distance import MetricSpace, Neighbors
from costkit.sampling.matrices import Matrix

# These constants are heuristics for speed and memory. The search is exact regardless of them.

# The number of reference rows per chunk. A full tile then has 128 query rows.
_MAX_CHUNK_SIZE = 2**14
# Most query rows of a radius search finish early, so its chunks start small and then double.
_MIN_RADIUS_SEARCH_CHUNK_SIZE = 2**10
# The number of approximate distances that one thread holds in memory.
_MAX_TILE_SIZE = 2**21
_MAX_ORIGIN_SAMPLE_SIZE = 32
# A float32 tile is recomputed in float64 if it has more candidates than this many per requested
# match, plus one per `_PAIRS_PER_EXTRA_CANDIDATE` of its pairs.
_MAX_CANDIDATES_PER_MATCH = 4
_PAIRS_PER_EXTRA_CANDIDATE = 100
# Up to this many bucket scans per requested match, a tighter bound is not computed. It must be at
# least 1, so that a chunk with fewer than k buckets is never partitioned.
_MAX_SCANS_PER_MATCH = 1.5


def search_brute_force(
    space: MetricSpace,
    query_indices: Ints,
    reference_indices: Ints,
    k: int,
    *,
    distance_sign: int = 1,
    radii: Floats | None = None,
) -> Neighbors:
    """Find the `k` reference rows with the smallest `distance_sign * distance` to each query row.

    A `distance_sign` of -1 finds the farthest rows, and returns negated distances. `radii` has one
    squared radius per query row. With it, the search for a row stops once it has `k` matches
    strictly within its radius, so those need not be the nearest.
    """
    # Until it is matched, each entry has the index -1 and an infinite distance, or the radius.
    best = Neighbors.from_shape((len(query_indices), k))
    min_chunk_size = _MAX_CHUNK_SIZE
    if radii is not None:
        best.distances[:] = radii[:, None]
        min_chunk_size = _MIN_RADIUS_SEARCH_CHUNK_SIZE

    def search_block(prefilter: _Prefilter, block: Ints) -> None:
        """Update the rows of `best` at the positions in `block`, which no other thread writes."""
        block_positions, candidate_indices = prefilter.find_candidates(
            query_indices[block], kth_distances=best.distances[block, -1]
        )
        query_positions = block[block_positions]
        distances = distance_sign * space.compute_paired_distances(
            query_indices[query_positions], candidate_indices
        )
        _merge_candidates(best, query_positions, candidate_indices, distances)

    active_positions = np.arange(len(query_indices))
    thread_count = space.choose_thread_count(query_indices, reference_indices)
    searched_count = 0

    with open_thread_map(thread_count) as parallel_map:
        while searched_count < len(reference_indices) and len(active_positions):
            chunk_size = min(max(searched_count, min_chunk_size), _MAX_CHUNK_SIZE)
            chunk_indices = reference_indices[searched_count : searched_count + chunk_size]
            searched_count += len(chunk_indices)
            prefilter = _Prefilter(
                space, chunk_indices, k, distance_sign, space.approximation_dtype
            )

            active_count = len(active_positions)
            block_size = min(prefilter.max_block_size, ceil(active_count / thread_count))
            batches = matrices.iter_batches(active_count, block_size)
            blocks = [active_positions[batch] for batch in batches]
            list(parallel_map(search_block, repeat(prefilter), blocks))

            if radii is not None:
                is_unfinished = best.indices[active_positions, -1] < 0
                active_positions = active_positions[is_unfinished]
    return best


def _merge_candidates(
    best: Neighbors, query_positions: Ints, candidate_indices: Ints, candidate_distances: Floats
) -> None:
    """Merge candidate i into row `query_positions[i]` of `best`, in place.

    `query_positions` must be sorted. On equal distances, the earlier match ranks first.
    """
    candidate_count = len(query_positions)
    if not candidate_count:
        return
    k = best.indices.shape[1]

    # Group the candidates by query row.
    is_group_start = np.ones(candidate_count, bool)
    is_group_start[1:] = query_positions[1:] != query_positions[:-1]
    group_starts = np.flatnonzero(is_group_start)
    group_ids = np.cumsum(is_group_start) - 1
    updated_positions = query_positions[group_starts]

    # Each row of `pool` holds the k current matches of one query row, and then its candidates.
    pool_columns = k + np.arange(candidate_count) - group_starts[group_ids]
    pool_width = pool_columns.max() + 1
    pool = Neighbors.from_shape((len(updated_positions), pool_width))
    pool.distances[:, :k] = best.distances[updated_positions]
    pool.distances[group_ids, pool_columns] = candidate_distances
    pool.indices[:, :k] = best.indices[updated_positions]
    pool.indices[group_ids, pool_columns] = candidate_indices

    # Adding the row offsets turns column numbers into indices into the flattened pool.
    top_k = np.argsort(pool.distances, axis=1, kind="stable")[:, :k]
    top_k += np.arange(len(updated_positions))[:, None] * pool_width
    best.distances[updated_positions] = pool.distances.take(top_k)
    best.indices[updated_positions] = pool.indices.take(top_k)


class _Prefilter:
    """Selects the rows of one chunk that may be among a query row's `k` best matches.

    One matrix product in `dtype` gives a tile of approximate distances from a block of query rows
    to the chunk. Every pair that could be among the best under worst-case rounding error is a
    candidate, so the exact result does not depend on how the product was rounded.

    The chunk is padded and split into `bucket_count` buckets of `bucket_size` rows: chunk position
    `slot * bucket_count + bucket` is in that slot of that bucket. The k-th smallest bucket minimum
    is a cheap upper bound on the k-th smallest distance, and only the buckets whose minimum is
    within that bound are scanned.
    """

    def __init__(
        self, space: MetricSpace, chunk_indices: Ints, k: int, distance_sign: int, dtype: type
    ) -> None:
        self.space = space
        self.chunk_indices = chunk_indices
        self.k = k
        self.distance_sign = distance_sign
        self.dtype = dtype

        # For n rows, a query partitions n / bucket_size minima and scans about k * bucket_size
        # distances. The sum is least at sqrt(n / k), and the 4 is a tuning factor that halves it.
        self.bucket_size = max(isqrt(len(chunk_indices) // (4 * k)), 1)
        self.bucket_count = ceil(len(chunk_indices) / self.bucket_size)
        padded_indices = np.resize(chunk_indices, self.bucket_size * self.bucket_count)
        self.max_block_size = max(_MAX_TILE_SIZE // len(padded_indices), 1)
        self.chunk_codes = space.category_codes.take(padded_indices, axis=1)

        points = take_rows(space.numeric_values, padded_indices)
        # The point that is subtracted from the chunk and the queries, which preserves distances.
        self.origin = _choose_origin(points)
        self.chunk_factor = self._build_chunk_factor(self._center(points))

    def find_candidates(self, query_indices: Ints, kth_distances: Floats) -> tuple[Ints, Ints]:
        """Find the pairs of a query row and a chunk row that may improve the query's matches.

        `kth_distances` has the signed distance to beat: that of each query row's k-th best match
        so far, or its initial value.

        Return two arrays with one element per pair: positions in `query_indices`, in ascending
        order, and row indices from `chunk_indices`.
        """
        points = self._center(take_rows(self.space.numeric_values, query_indices))
        squared_norms = matrices.compute_squared_norms(points)
        query_factor = self._append_columns(-2 * points, squared_norms, np.ones_like(squared_norms))
        tile = self._compute_tile(query_factor, query_indices)

        bucket_minima = tile.min(axis=0)
        bounds = self._compute_bounds(bucket_minima, kth_distances, query_factor, squared_norms)
        bounds = bounds[:, None]

        # Each scan is a pair of a query row and a bucket that holds a distance within its bound.
        scan_queries, scan_buckets = np.divmod(
            np.flatnonzero(bucket_minima <= bounds), self.bucket_count
        )
        scanned_distances = tile[:, scan_queries, scan_buckets].T
        is_candidate = bounds[scan_queries] >= scanned_distances
        candidate_scans, candidate_slots = np.divmod(np.flatnonzero(is_candidate), self.bucket_size)

        # Far from the origin, float32 error admits so many candidates that float64 is faster.
        max_candidate_count = _MAX_CANDIDATES_PER_MATCH * self.k * len(query_indices)
        max_candidate_count += tile.size // _PAIRS_PER_EXTRA_CANDIDATE
        if len(candidate_scans) > max_candidate_count and self.dtype is np.float32:
            return self._float64_prefilter.find_candidates(query_indices, kth_distances)

        chunk_positions = candidate_slots * self.bucket_count + scan_buckets[candidate_scans]
        is_in_chunk = chunk_positions < len(self.chunk_indices)
        query_positions = scan_queries[candidate_scans[is_in_chunk]]
        return query_positions, self.chunk_indices[chunk_positions[is_in_chunk]]

    @cached_property
    def _float64_prefilter(self) -> _Prefilter:
        return _Prefilter(self.space, self.chunk_indices, self.k, self.distance_sign, np.float64)

    def _build_chunk_factor(self, points: Matrix) -> Matrix:
        """Build the right operand of the product [-2q, |q|², 1] · [p, 1, |p|²] = |q - p|².

        Its shape is (bucket_size, n_columns + 2, bucket_count), or (n_columns + 2, n_points) if
        `points` is sparse.
        """
        squared_norms = matrices.compute_squared_norms(points)
        factor = self._append_columns(points, np.ones_like(squared_norms), squared_norms)
        if sparse.issparse(factor):
            return factor.T.tocsr()
        return factor.reshape(self.bucket_size, self.bucket_count, -1).transpose(0, 2, 1).copy()

    def _compute_tile(self, query_factor: Matrix, query_indices: Ints) -> Floats:
        """Compute signed approximate distances, of shape (bucket_size, n_queries, bucket_count)."""
        tile = query_factor @ self.chunk_factor
        if sparse.issparse(tile):
            tile = self._reshape_to_tile(tile.toarray())
        if self.space.has_categories:
            # Each differing category adds 1 to the squared distance, as `MetricSpace` defines it.
            tile += self._reshape_to_tile(self._count_category_mismatches(query_indices))
        if self.distance_sign < 0:
            np.negative(tile, out=tile)

        # The padding occupies the last slot of the last buckets.
        first_padded_bucket = len(self.chunk_indices) - (self.bucket_size - 1) * self.bucket_count
        tile[-1, :, first_padded_bucket:] = np.inf
        return tile

    def _count_category_mismatches(self, query_indices: Ints) -> Ints:
        """Count the differing categories between each query row and each padded chunk row."""
        column_count, padded_size = self.chunk_codes.shape
        counts = np.zeros((len(query_indices), padded_size), np.min_scalar_type(column_count))
        query_codes = self.space.category_codes[:, query_indices]
        for query_column, chunk_column in zip(query_codes, self.chunk_codes, strict=True):
            counts += (query_column[:, None] != chunk_column).view(np.uint8)
        return counts

    def _compute_bounds(
        self,
        bucket_minima: Floats,
        kth_distances: Floats,
        query_factor: Matrix,
        squared_norms: Floats,
    ) -> Floats:
        """Compute the largest approximate distance that each query row's `k` best can have.

        Let q and p be a centred query and chunk row, and D = |q - p|². The tile computes D as a
        dot product of m = `term_count` terms, whose magnitudes add up to at most (|q| + |p|)².
        The product rounds each term at most m times, and the conversion of its two operands to
        float32 twice more, each time by a fraction of at most eps / 2. So, to first order,

            error <= (m + 2) * eps / 2 * (|q| + |p|)²
                  <= (m + 2) * eps * (4|q|² + D),

        because |p| <= |q| + sqrt(D), and (2|q| + sqrt(D))² <= 8|q|² + 2D. The code allows

            (m + 6) * eps * (4|q|² + 2D) + 100 * tiny.

        The 4 is exact. The 6 in place of 2, and 2D in place of D, are safety margins for the other
        roundings: centring, adding category mismatches, and casting the bound. The last term is a
        margin for underflow, whose error is absolute. In float64, the margins must also absorb the
        rounding of the norms and of the exact distances, which this derivation omits.
        """
        if sparse.issparse(query_factor):
            term_count = np.diff(query_factor.indptr).max()
        else:
            term_count = query_factor.shape[1]

        float_info = np.finfo(query_factor.dtype)
        relative_error = float(float_info.eps) * (term_count + 6)
        absolute_errors = 4 * relative_error * squared_norms + 100 * float_info.tiny

        def add_max_error(distances: Floats) -> Floats:
            upper_bounds = distances + 2 * relative_error * abs(distances) + absolute_errors
            return upper_bounds.astype(query_factor.dtype)

        # Either bound is valid alone. The one from the bucket minima needs a partition, and leaves
        # at least k buckets per query row, so it is skipped if `kth_distances` leave few more.
        match_bounds = add_max_error(kth_distances)
        scan_count = np.count_nonzero(bucket_minima <= match_bounds[:, None])
        if scan_count <= _MAX_SCANS_PER_MATCH * self.k * len(kth_distances):
            return match_bounds

        # The error applies twice: from an approximate distance to an exact one, and back.
        kth_minima = np.partition(bucket_minima, self.k - 1, axis=1)[:, self.k - 1]
        return np.minimum(match_bounds, add_max_error(add_max_error(kth_minima)))

    def _reshape_to_tile(self, values: np.ndarray) -> np.ndarray:
        """View shape (n_queries, padded chunk size) as (bucket_size, n_queries, bucket_count)."""
        return values.reshape(-1, self.bucket_size, self.bucket_count).transpose(1, 0, 2)

    def _center(self, points: Matrix) -> Matrix:
        """Subtract `origin` from `points` in place, and return them."""
        if self.origin is not None:
            points -= self.origin
        return points

    def _append_columns(self, points: Matrix, *columns: Floats) -> Matrix:
        """Return `points` followed by `columns`, converted to `dtype`."""
        appended = np.column_stack(columns)
        if sparse.issparse(points):
            return sparse.hstack([points, sparse.csr_array(appended)], "csr", dtype=self.dtype)
        return np.concatenate([points, appended], axis=1, dtype=self.dtype)


def _choose_origin(points: Matrix) -> Floats | None:
    """Return the column medians of a sample of `points`, or None if `points` is sparse.

    Rounding error grows with the distance from the origin, so centring reduces it.
    """
    if sparse.issparse(points):
        return None
    stride = len(points) // _MAX_ORIGIN_SAMPLE_SIZE + 1
    sorted_sample = np.sort(points[::stride], axis=0)
    return sorted_sample[len(sorted_sample) // 2]
