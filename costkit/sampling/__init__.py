"""Samplers, with imbalanced-learn's class and parameter names."""

from collections.abc import Callable

from costkit.sampling.base import Resampled, Sampler
from costkit.sampling.cleaning import (
    AllKNN,
    EditedNearestNeighbours,
    NeighbourhoodCleaningRule,
    RepeatedEditedNearestNeighbours,
    TomekLinks,
)
from costkit.sampling.combined import SMOTEENN, SMOTETomek
from costkit.sampling.condensing import CondensedNearestNeighbour, OneSidedSelection
from costkit.sampling.cost_proportionate import (
    CostProportionateOverSampler,
    CostProportionateRejectionSampler,
)
from costkit.sampling.prototypes import ClusterCentroids, InstanceHardnessThreshold, NearMiss
from costkit.sampling.random_sampling import RandomOverSampler, RandomUnderSampler
from costkit.sampling.smote import SMOTE, SMOTEN, SMOTENC
from costkit.sampling.smote_variants import ADASYN, SVMSMOTE, BorderlineSMOTE, KMeansSMOTE

# A factory for each sampler, by its command-line name. It takes a random seed.
SAMPLERS: dict[str, Callable[[int], Sampler]] = {
    "oversample": lambda seed: RandomOverSampler(random_state=seed),
    "undersample": lambda seed: RandomUnderSampler(random_state=seed),
    "smote": lambda seed: SMOTE(random_state=seed),
    "borderline-smote": lambda seed: BorderlineSMOTE(random_state=seed),
    "borderline-smote-2": lambda seed: BorderlineSMOTE(random_state=seed, kind="borderline-2"),
    "smote-nc": lambda seed: SMOTENC(random_state=seed),
    "smote-n": lambda seed: SMOTEN(random_state=seed),
    "svm-smote": lambda seed: SVMSMOTE(random_state=seed),
    "kmeans-smote": lambda seed: KMeansSMOTE(random_state=seed),
    "adasyn": lambda seed: ADASYN(random_state=seed),
    "near-miss": lambda _: NearMiss(),
    "near-miss-2": lambda _: NearMiss(version=2),
    "near-miss-3": lambda _: NearMiss(version=3),
    "tomek": lambda _: TomekLinks(),
    "enn": lambda _: EditedNearestNeighbours(),
    "repeated-enn": lambda _: RepeatedEditedNearestNeighbours(),
    "all-knn": lambda _: AllKNN(),
    "condensed-nn": lambda seed: CondensedNearestNeighbour(random_state=seed),
    "one-sided-selection": lambda seed: OneSidedSelection(random_state=seed),
    "neighbourhood-cleaning": lambda _: NeighbourhoodCleaningRule(),
    "instance-hardness": lambda seed: InstanceHardnessThreshold(random_state=seed),
    "cluster-centroids": lambda seed: ClusterCentroids(random_state=seed),
    "smote-enn": lambda seed: SMOTEENN(random_state=seed),
    "smote-tomek": lambda seed: SMOTETomek(random_state=seed),
    "cost-rejection": lambda seed: CostProportionateRejectionSampler(random_state=seed),
    "cost-oversample": lambda seed: CostProportionateOverSampler(random_state=seed),
}

__all__ = [
    "ADASYN",
    "SAMPLERS",
    "SMOTE",
    "SMOTEENN",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "AllKNN",
    "BorderlineSMOTE",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "CostProportionateOverSampler",
    "CostProportionateRejectionSampler",
    "EditedNearestNeighbours",
    "InstanceHardnessThreshold",
    "KMeansSMOTE",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "RandomOverSampler",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "Resampled",
    "SMOTETomek",
    "Sampler",
    "TomekLinks",
]
