"""The encoder for free text: a logistic regression on hashed words and character n-grams."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import aslinearoperator

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.features.cross_fitting import CrossFittingLabels, cross_fit_logistic
from costkit.features.hashing import LookupTable, hash_pairs, hash_texts, select_frequent_keys

_MAX_CHARACTERS = 2000
_NGRAM_SIZES = (3, 4, 5)
_WORD_SEPARATOR = r"[^\pL\pN]+"
_COEFFICIENT_PRIOR_SCALE = 0.08
_MIN_TERM_COUNT = 2


class _TokenizedTexts(NamedTuple):
    """Two sparse matrices in coordinate form: rows by words, and words by terms.

    A word's terms are the word itself and its character n-grams. They are computed once per
    distinct word, which keeps the work proportional to the length of the texts.
    """

    # One entry per token, that is, per occurrence of a word in a row.
    token_row_indices: Ints
    token_word_indices: Ints
    token_weights: Floats
    # One entry per occurrence of a term in a distinct word.
    term_word_indices: Ints
    term_keys: Ints

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], max_characters: int, ngram_sizes: Sequence[int]
    ) -> Self:
        text_array = pa.array(texts, pa.large_string())
        prefixes = pc.utf8_lower(pc.utf8_slice_codeunits(text_array, 0, max_characters))
        tokens_by_row = pc.split_pattern_regex(prefixes, _WORD_SEPARATOR)
        encoded_tokens = pc.dictionary_encode(pc.list_flatten(tokens_by_row))

        row_indices = pc.list_parent_indices(tokens_by_row).to_numpy()
        word_indices = encoded_tokens.indices.to_numpy()
        weights = np.bincount(row_indices)[row_indices] ** -0.5

        words = encoded_tokens.dictionary.to_pylist()
        term_word_indices, term_keys = _hash_terms(words, ngram_sizes)
        return cls(row_indices, word_indices, weights, term_word_indices, term_keys)


def _hash_terms(words: list[str], ngram_sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """Return the word index and the hash key of every term. `ngram_sizes` is ascending."""
    word_indices: list[Ints] = [np.arange(len(words))]
    keys = [hash_texts(words)]

    # Padding with spaces distinguishes the n-grams at the start and the end of a word.
    padded_text = "".join(f" {word} " for word in words)
    code_points = np.frombuffer(padded_text.encode("utf-32-le"), "<u4")
    word_by_character = np.repeat(np.arange(len(words)), [len(word) + 2 for word in words])

    # `ngram_keys[i]` is the rolling hash of the `hashed_size` characters that start at i.
    ngram_keys: Ints = code_points.astype(np.int64)
    hashed_size = 1
    for size in ngram_sizes:
        while hashed_size < size:
            ngram_keys = hash_pairs(ngram_keys[:-1], code_points[hashed_size:])
            hashed_size += 1
        word_at_start = word_by_character[: len(ngram_keys)]
        word_at_end = word_by_character[size - 1 :]
        is_within_word = word_at_start == word_at_end
        word_indices.append(word_at_end[is_within_word])
        keys.append(ngram_keys[is_within_word])
    return np.concatenate(word_indices), np.concatenate(keys)


class TextEncoder(Struct, frozen=True, eq=False, tag="text"):
    """Maps a text to the sum of its terms' coefficients, divided by the root of its word count.

    Only the first `max_characters` characters are read.
    """

    coefficients: LookupTable
    max_characters: int = field(name="characters")
    ngram_sizes: tuple[int, ...] = field(name="ngrams")
    level_counts: ClassVar = (0,)

    @classmethod
    def fit_transform(
        cls, texts: Sequence[str], labels: CrossFittingLabels, max_keys: int
    ) -> tuple[Self, list[Floats]]:
        """Return an encoder of at most `max_keys` terms, and the out-of-fold log-odds."""
        tokens = _TokenizedTexts.from_texts(texts, _MAX_CHARACTERS, _NGRAM_SIZES)
        term_indices, keys = pd.factorize(tokens.term_keys, sort=True)
        token_coordinates = (tokens.token_row_indices, tokens.token_word_indices)
        term_coordinates = (tokens.term_word_indices, term_indices)
        rows_by_words = csr_array((tokens.token_weights, token_coordinates))
        words_by_terms = csr_array((np.ones(len(term_indices)), term_coordinates))

        # A term's count is its number of (row, distinct word) pairs.
        row_has_word = rows_by_words.sign()
        word_has_term = words_by_terms.sign()
        term_counts = row_has_word.sum(axis=0) @ word_has_term
        is_stored = select_frequent_keys(term_counts, max_keys, _MIN_TERM_COUNT)

        def compute_prior_scales(train_mask: Bools) -> Floats:
            train_counts = (train_mask @ row_has_word @ word_has_term)[is_stored]
            # A wider prior for a rarer term is equivalent to TF-IDF weighting.
            idf = 1 + np.log((1 + len(texts)) / (1 + train_counts)).clip(min=0)
            return _COEFFICIENT_PRIOR_SCALE * idf * (train_counts >= _MIN_TERM_COUNT)

        # The product stays factored, because the matrix of rows by terms is much larger.
        design = aslinearoperator(rows_by_words) @ aslinearoperator(words_by_terms[:, is_stored])
        coefficients, out_of_fold = cross_fit_logistic(design, labels, compute_prior_scales)
        lookup = LookupTable(keys[is_stored], np.append(coefficients.round(4), 0))
        return cls(lookup, _MAX_CHARACTERS, _NGRAM_SIZES), [out_of_fold]

    def transform(self, texts: Sequence[str]) -> list[Floats]:
        tokens = _TokenizedTexts.from_texts(texts, self.max_characters, self.ngram_sizes)
        word_scores = np.bincount(tokens.term_word_indices, self.coefficients(tokens.term_keys))
        token_scores = tokens.token_weights * word_scores[tokens.token_word_indices]
        return [np.bincount(tokens.token_row_indices, token_scores, minlength=len(texts))]
