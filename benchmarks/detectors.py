"""The accuracy of encoding detectors on CSV files in Windows code pages.

Needs `pip install faker chardetng-py faust-cchardet charset-normalizer`.
"""

import random
from collections import Counter
from itertools import product

import cchardet
import chardetng_py
import charset_normalizer
from faker import Faker

from costkit import InputError, make_fraud
from costkit.io.files import detect_encoding

LOCALES_BY_ENCODING = {
    "cp1252": ["de_DE", "fr_FR", "es_ES", "pt_BR", "sv_SE"],
    "cp1250": ["pl_PL", "cs_CZ", "hu_HU"],
    "cp1251": ["ru_RU", "uk_UA"],
    "cp1253": ["el_GR"],
    "cp1254": ["tr_TR"],
    "cp1255": ["he_IL"],
    "cp1256": ["fa_IR", "ar_SA"],
    "cp1257": ["lt_LT"],
    "cp874": ["th_TH"],
    "cp932": ["ja_JP"],
    "gbk": ["zh_CN"],
    "cp950": ["zh_TW"],
    "cp949": ["ko_KR"],
}
DETECTORS = {
    "chardet (costkit)": detect_encoding,
    "chardetng": lambda content: chardetng_py.detect(content, allow_utf8=True),
    "cchardet": lambda content: cchardet.detect(content)["encoding"],
    "charset-normalizer": lambda content: charset_normalizer.detect(content)["encoding"],
}
COLUMN_KINDS = ("surnames", "names", "phrases")


def generate_cells(locale, column_kind, row_count, seed):
    """Return a column of five recurring surnames, of full names, or of names, towns and jobs."""
    faker = Faker(locale)
    faker.seed_instance(seed)
    surnames = [faker.last_name() for _ in range(5)]
    if column_kind == "surnames":
        rng = random.Random(seed)
        return [rng.choice(surnames) for _ in range(row_count)]
    if column_kind == "names":
        return [faker.name() for _ in range(row_count)]
    return [f"{faker.name()} {faker.city()} {faker.job()}" for _ in range(row_count)]


def generate_files(encoding):
    """Yield the column kind and the bytes of each file that is not pure ASCII."""
    settings = product(LOCALES_BY_ENCODING[encoding], range(3), (10, 100, 1000), COLUMN_KINDS)
    for locale, seed, row_count, column_kind in settings:
        table = make_fraud(row_count, seed)[["amount", "channel", "outcome"]]
        table["who"] = generate_cells(locale, column_kind, row_count, seed)
        text = table.to_csv(index=False, sep=";")
        # Windows writes the Arabic yeh for the Persian one, which its code page lacks.
        content = text.replace("ی", "ي").encode(encoding, "ignore")
        if not content.isascii():
            yield column_kind, content


def is_decoded_correctly(detector, content, encoding):
    try:
        return content.decode(detector(content)) == content.decode(encoding)
    except InputError, LookupError, TypeError, UnicodeError:
        return False


def main():
    # Each file counts in three groups: "all", its column kind and its encoding.
    file_counts = Counter()
    correct_counts = Counter()
    for encoding in LOCALES_BY_ENCODING:
        for column_kind, content in generate_files(encoding):
            groups = ("all", column_kind, encoding)
            file_counts.update(groups)
            for name, detector in DETECTORS.items():
                if is_decoded_correctly(detector, content, encoding):
                    correct_counts.update((group, name) for group in groups)

    print("files", *DETECTORS, sep="\t")
    for group in ("all", *COLUMN_KINDS, *LOCALES_BY_ENCODING):
        file_count = file_counts[group]
        accuracies = [f"{correct_counts[group, name] / file_count:.0%}" for name in DETECTORS]
        print(f"{group} ({file_count})", *accuracies, sep="\t")


if __name__ == "__main__":
    main()
