"""Input columns and their encoders as SQL expressions over a row of the input table `t`."""

from collections.abc import Sequence

from costkit.features.derived import Difference, Product, Ratio
from costkit.features.encoders import (
    INFINITY_SCORE,
    DatetimeEncoder,
    OrdinalEncoder,
    ProbabilityEncoder,
    QuantileEncoder,
    ScoreEncoder,
)
from costkit.features.table import ColumnEncoder, FeatureSource
from costkit.features.text import TextEncoder
from costkit.io.cells.categories import map_boolean_token
from costkit.io.cells.numbers import is_number
from costkit.io.cells.strings import FALSE_TOKENS, NUMERIC_MISSING_TOKENS, TRUE_TOKENS
from costkit.policy.policy import Policy
from costkit.policy.sql.syntax import (
    Branch,
    NotExportableError,
    format_case,
    format_float,
    format_in,
    format_interpolation,
    format_subquery,
    quote_identifier,
)
from costkit.text import normalize_value

# The databases share no literal for infinity.
_INFINITY = "1e308"
_WHITESPACE = " \t\r\xa0"


class FeatureWriter:
    """Writes the SQL for a policy's input columns and encoded features.

    It records which features are referenced, so that a query computes only those.
    """

    def __init__(self, policy: Policy) -> None:
        self.feature_origins = policy.encoder.feature_origins
        self._column_types = policy.types
        self._referenced_features: set[int] = set()

    def reference_feature(self, feature: int) -> str:
        """Return the name of an encoded feature, and include it in `format_feature_subquery`."""
        self._referenced_features.add(int(feature))
        return f"s.x{feature}"

    def format_feature_subquery(self) -> str:
        """Return the subquery that computes every feature referenced so far."""
        features = sorted(self._referenced_features)
        raw_values = {f"r{feature}": self._format_raw_value(feature) for feature in features}
        encoded_values = {
            f"x{feature}": self._format_encoded_value(feature) for feature in features
        }
        return format_subquery(encoded_values, source=format_subquery(raw_values))

    def format_numeric_column(self, name: str) -> str:
        """Return a numeric column, which may be stored as text, with NULL for missing markers."""
        markers = self._column_types[name].missing
        numeric_markers = [normalize_value(marker) for marker in markers if is_number(marker)]
        spellings = [
            *NUMERIC_MISSING_TOKENS,
            *(marker.lower() for marker in markers),
            *numeric_markers,
            *(f"{marker}.0" for marker in numeric_markers),
        ]
        # Spreadsheet errors such as "#n/a" are listed only if the column declares them.
        spellings = [text for text in spellings if not text.startswith("#") or text in markers]
        is_missing = format_in(_format_normalized_text(name), spellings)
        return format_case([(is_missing, "NULL")], self.format_float_cast(name))

    def format_float_cast(self, name: str) -> str:
        """Return a column cast to a float. In a boolean column, yes is 1 and no is 0."""
        if not self._column_types[name].truth:
            return f"CAST(t.{quote_identifier(name)} AS DOUBLE PRECISION)"
        text = _format_normalized_text(name)
        branches = [
            (format_in(text, TRUE_TOKENS), "1"),
            (format_in(text, FALSE_TOKENS - {"-1"}), "0"),
        ]
        return format_case(branches, f"CAST({text} AS DOUBLE PRECISION)")

    def build_level_branches(
        self, name: str, encoder: OrdinalEncoder, results: Sequence[str]
    ) -> list[Branch]:
        """Return the CASE branches that map the levels of a column to `results`, one per code.

        The last result belongs to all other levels. It is left to the ELSE clause.
        """
        *level_results, default = results
        spellings_by_result: dict[str, list[str]] = {}
        levels = zip(encoder.level_names, encoder.spellings, level_results, strict=True)
        for level_name, spelling, result in levels:
            if result != default:
                spellings = spellings_by_result.setdefault(result, [])
                spellings += self._list_spellings(name, level_name, spelling)

        text = _format_normalized_text(name)
        return [
            (format_in(text, spellings), result)
            for result, spellings in spellings_by_result.items()
        ]

    def _list_spellings(self, name: str, level_name: str, training_spelling: str) -> list[str]:
        """Return the texts that a level can have after the database's `lower` and `trim`."""
        spellings = []
        for text in (level_name, training_spelling):
            for variant in (text, text.upper(), text.title()):
                spellings.append(variant.lower())
                # SQLite lowercases ASCII letters only, as `bytes.lower` does.
                spellings.append(variant.encode().lower().decode())

        is_integer = level_name.lstrip("-").isdigit()
        if is_integer:
            spellings.append(f"{level_name}.0")

        boolean_tokens = self._column_types[name].truth
        spellings += [
            token
            for token in TRUE_TOKENS | FALSE_TOKENS
            if map_boolean_token(token, boolean_tokens) == level_name
        ]
        return spellings

    def _format_raw_value(self, feature: int) -> str:
        """Return a feature's category code, or its number before the quantile transform."""
        source, encoder = self.feature_origins[feature]
        if isinstance(encoder, OrdinalEncoder):
            codes = [str(code) for code in range(len(encoder.level_names) + 1)]
            return format_case(self.build_level_branches(str(source), encoder, codes), codes[-1])
        if isinstance(encoder, QuantileEncoder) and isinstance(source, str):
            return self.format_numeric_column(source)
        if isinstance(source, Difference | Product | Ratio):
            return self._format_arithmetic(source)
        raise NotExportableError(_describe_unsupported_feature(source, encoder))

    def _format_arithmetic(self, source: Difference | Product | Ratio) -> str:
        first = self.format_numeric_column(source.first)
        second = self.format_numeric_column(source.second)
        if isinstance(source, Difference):
            return f"{first} - {second}"
        if isinstance(source, Product):
            return f"{first} * {second}"
        # As in NumPy, x / 0 is infinite and 0 / 0 is missing.
        division_by_zero = f"NULLIF(sign({first}), 0) * {_INFINITY}"
        return format_case([(f"{second} = 0", division_by_zero)], f"{first} / {second}")

    def _format_encoded_value(self, feature: int) -> str:
        _, encoder = self.feature_origins[feature]
        raw_value = f"s.r{feature}"
        if not isinstance(encoder, QuantileEncoder):
            return raw_value
        is_infinite = f"abs({raw_value}) >= {_INFINITY}"
        infinite_score = f"{format_float(INFINITY_SCORE)} * sign({raw_value})"
        finite_score = format_interpolation(raw_value, encoder.values, encoder.scores)
        return format_case([(is_infinite, infinite_score)], finite_score)


def _format_normalized_text(name: str) -> str:
    return f"lower(trim(CAST(t.{quote_identifier(name)} AS TEXT), '{_WHITESPACE}'))"


def _describe_unsupported_feature(source: FeatureSource, encoder: ColumnEncoder) -> str:
    name = str(source)
    match encoder:
        case DatetimeEncoder():
            return f"the date features of {name!r}"
        case TextEncoder():
            return f"the hashed words of {name!r}"
        case ProbabilityEncoder() | ScoreEncoder():
            return f"the score {name!r}"
        case _:
            return f"the hashed or derived column {name!r}"
