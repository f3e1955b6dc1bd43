"""The saved JSON documents: a typed record with a kind, a format number and a checksum.

The records' stored keys and tags are the format. To change one, increment `FORMAT` and add a
migration.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from costkit.decision.costs import CostMatrix, build_named_costs
from costkit.errors import InputError
from costkit.policy.migrations import FORMAT, READABLE_FORMATS, Document, migrate
lazy from costkit.policy.user_estimators import FittedEstimator

# By `numpy.dtype.kind`.
_DTYPES = {"f": float, "i": int, "b": bool}


def to_builtins(record: object) -> Any:
    """Return `record` as the dicts, lists and scalars that `json.load` would give."""
    return msgspec.json.decode(msgspec.json.encode(record, enc_hook=_encode_value))


def serialize(kind: str, record: object) -> Document:
    """Return the document for `record`. `kind` is "policy", "results" or "monitor"."""
    document = {"format": FORMAT, "kind": kind, **to_builtins(record)}
    return document | {"checksum": _compute_checksum(document)}


def deserialize[T](document: Document, record_type: type[T]) -> T:
    """Migrate `document` to the current format, and convert it to a validated `record_type`."""
    try:
        return msgspec.convert(migrate(document), record_type, dec_hook=_decode_value)
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"The saved file is damaged ({error}). Evaluate again.") from error


def to_json(document: Document) -> str:
    """Return `document` as one line of JSON."""
    return msgspec.json.encode(document).decode() + "\n"


def resolve_document_path(kind: str, path: str | Path) -> Path:
    """Return `path` or, if it is a directory, the file of this `kind` in it."""
    path = Path(path)
    return path / f"{kind}.json" if path.is_dir() else path


def read_document(kind: str, path: str | Path) -> Document:
    """Read a document, and verify its kind, format and checksum. The checksum is removed."""
    path = resolve_document_path(kind, path)
    quoted_path = repr(str(path))
    hint = f"Use the {kind}.json that an evaluation wrote, or evaluate again."
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot open {quoted_path}: {error.strerror}. {hint}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{quoted_path} is damaged or is not JSON ({error}). {hint}") from error

    if not isinstance(document, dict) or document.get("kind") != kind:
        raise InputError(f"{quoted_path} is not a costkit {kind} file. {hint}")
    if document.get("format") not in READABLE_FORMATS:
        raise InputError(
            f"{quoted_path} has format {document.get('format')!r}, and this costkit reads formats "
            f"{READABLE_FORMATS}. Upgrade costkit."
        )
    stored_checksum = document.pop("checksum", None)
    if stored_checksum != _compute_checksum(document):
        raise InputError(
            f"{quoted_path} is damaged or was edited: its checksum does not match. {hint}"
        )
    return document


def _compute_checksum(document: Document) -> str:
    """Return a hash that is independent of key order and whitespace."""
    canonical_json = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical_json.encode()).hexdigest()


def _encode_value(value: Any) -> Any:
    """Convert a value that msgspec cannot encode: costs, an estimator, or NumPy data."""
    if isinstance(value, CostMatrix):
        return {"labels": value.labels, "actions": value.actions, "formulas": value.formulas}
    if isinstance(value, FittedEstimator):
        return None
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.kind, "shape": value.shape, "values": value.ravel().tolist()}
    return value.item()


def _decode_value(value_type: type, encoded: Any) -> Any:
    """Invert `_encode_value` for a cost matrix or an array."""
    if value_type is CostMatrix:
        return build_named_costs(**encoded)
    values = np.array(encoded["values"], _DTYPES[encoded["dtype"]])
    return values.reshape(encoded["shape"])
