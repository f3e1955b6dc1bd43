"""Finds the dependence between rows: those of one subject, near copies, and order in time."""

from dataclasses import replace

lazy import pandas as pd

from costkit.dataset.columns import find_usable_columns
from costkit.dataset.dataset import Dataset
from costkit.dataset.groupings import encode_groups, find_candidate_groupings, is_nested
from costkit.decision.arrays import Ints
from costkit.evaluation.splitting.group_leakage import GroupLeakageTest
from costkit.evaluation.splitting.proxy import SavingsGap
from costkit.evaluation.splitting.time_order import resolve_time_order
from costkit.models.forest import fit_small_forest
from costkit.models.linear import fit_logistic
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.results.evaluation import Dependence

# A column given as `keep` exempts its groups from testing if it has more levels than this.
_MIN_RECURRING_LEVELS = 20


def group_dependent_rows(
    dataset: Dataset, proxy_learner: Learner, parallel_map: ParallelMap = map
) -> tuple[Dataset, list[Dependence]]:
    """Return the dataset with each dependence that would otherwise leak, and the evidence."""
    options = dataset.options
    if not options.search.score:
        return _apply_dependences(dataset, proxy_learner, parallel_map)

    # A score can have memorised a subject too, so the other columns are tested as features.
    kinds = find_usable_columns(dataset.table, dataset.frame, dataset.targets.y, options)
    features = dataset.features._replace(kinds=kinds | dataset.features.kinds)
    with_features = replace(dataset, features=features)
    grouped, dependences = _apply_dependences(with_features, fit_logistic, parallel_map)
    return replace(grouped, features=dataset.features), dependences


def _apply_dependences(
    dataset: Dataset, learner: Learner, parallel_map: ParallelMap
) -> tuple[Dataset, list[Dependence]]:
    # The forest can memorise groups and periods that the learner alone would not.
    learners = (learner, fit_small_forest)
    dataset, dependences = _apply_leaking_groupings(
        dataset, GroupLeakageTest(learners, parallel_map)
    )
    dataset, time_dependence = resolve_time_order(dataset, learners, parallel_map)
    if time_dependence:
        dependences.append(time_dependence)
    return dataset, dependences


def _apply_leaking_groupings(
    dataset: Dataset, leakage_test: GroupLeakageTest
) -> tuple[Dataset, list[Dependence]]:
    frame = dataset.frame
    # The values of these columns are assumed to recur in deployment.
    kept_columns = [*dataset.kept_columns, *dataset.entity_columns]
    recurring_groupings = [
        encode_groups(frame[name])
        for name in kept_columns
        if frame[name].nunique() > _MIN_RECURRING_LEVELS
    ]

    candidates = find_candidate_groupings(
        frame, dataset.features.kinds, dataset.targets.is_positive
    )
    dependences = []
    for kind, column, groups in candidates:
        known_groupings = [*dataset.groupings, *recurring_groupings]
        if column in kept_columns or any(is_nested(groups, other) for other in known_groupings):
            continue
        dataset, gap = _group_by_subject_if_leaking(dataset, column, groups, leakage_test)
        if gap:
            dependences.append(Dependence(kind, column, *gap))
    return dataset, dependences


def _group_by_subject_if_leaking(
    dataset: Dataset, column: str | None, groups: Ints, leakage_test: GroupLeakageTest
) -> tuple[Dataset, SavingsGap | None]:
    """Group the dataset by subject or by near copies, if a model memorises them."""
    ungrouped = dataset
    if column:
        # As a category, the column identifies the groups best.
        levels = pd.Categorical(groups).rename_categories(str)
        ungrouped = dataset.assign_feature(column, "category", levels)
    gap = leakage_test.run(ungrouped, dataset, groups)
    if gap is None:
        return dataset, None
    return dataset.add_grouping(groups).drop_group_identifiers(groups), gap
