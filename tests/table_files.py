"""One small table in many file formats and layouts, and functions that build such files."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd


def write_to_bytes(write):
    """Call `write` with an in-memory file, and return the bytes that it wrote."""
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def build_zip(content_by_name):
    """Return the bytes of a zip archive with these members."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in content_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_zip_members(content):
    """Return the bytes of each member of the zip archive `content`, by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_workbook(merged_ranges=(), **rows_by_sheet):
    """Return the bytes of an xlsx workbook, with `merged_ranges` merged in every sheet."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, sheet_rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append(list(row))
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    return write_to_bytes(workbook.save)


def convert_to_sheet_rows(frame):
    """Return the header and the rows of `frame`, with None for missing values."""
    cells = frame.astype(object).where(frame.notna(), None)
    return [list(frame.columns), *cells.to_numpy()]


CLEAN_CSV = """\
amount,region,day,name,churn
1234.5,NA,2024-01-15,José,no
-20.25,EU,2024-02-03,Zoë,yes
1008,NA,2024-03-28,"Smith, J",no
,APAC,2024-04-04,Renée,no
"""
ARFF_TEXT = """\
% Who left, and when
@RELATION 'customers, 2024'

@attribute amount numeric
@attribute 'region' {NA, EU, APAC}
@ATTRIBUTE day DATE "dd/MM/yyyy"
@attribute name string
@attribute "churn" {no,yes}
@data
1234.5,NA,15/01/2024,José,no
% A comment among the rows
-20.25, EU, "03/02/2024", 'Zoë', yes % and one after a row

1008,NA,28/03/2024,'Smith, J',no
?,APAC,04/04/2024,Renée,no
"""
DAYS = pd.to_datetime(["2024-01-15", "2024-02-03", "2024-03-28", "2024-04-04"])
EXPECTED_FRAME = pd.DataFrame(
    {
        "amount": [1234.5, -20.25, 1008, np.nan],
        "region": pd.Categorical(["NA", "EU", "NA", "APAC"], ["APAC", "EU", "NA"]),
        "day": DAYS.as_unit("us"),
        "name": pd.Categorical(["José", "Zoë", "Smith, J", "Renée"]),
        "churn": pd.Categorical(["no", "yes", "no", "no"]),
    }
)
SHEET_ROWS = convert_to_sheet_rows(EXPECTED_FRAME)


def format_csv(index=False, **options):
    """Return `EXPECTED_FRAME` as CSV text, with these options of `DataFrame.to_csv`."""
    return EXPECTED_FRAME.to_csv(index=index, **options)


# File contents that must all be read as `EXPECTED_FRAME`.
FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons": format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "windows line endings": CLEAN_CSV.replace("\n", "\r\n"),
    "mac line endings": CLEAN_CSV.replace("\n", "\r"),
    "doubled carriage returns": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no final newline": CLEAN_CSV.rstrip(),
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": format_csv(sep="\t").encode("utf-16"),
    "big-endian utf-16": codecs.BOM_UTF16_BE + CLEAN_CSV.encode("utf-16-be"),
    "utf-16 without a byte-order mark": CLEAN_CSV.encode("utf-16-le"),
    "windows code page": CLEAN_CSV.encode("cp1252"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zip": build_zip({"a/t.csv": CLEAN_CSV, "__MACOSX/._t.csv": "x", "readme.txt": "Hello"}),
    "parquet": EXPECTED_FRAME.to_parquet(),
    "parquet with an index": EXPECTED_FRAME.set_axis([9, 3, 5, 4]).to_parquet(),
    "feather": write_to_bytes(EXPECTED_FRAME.to_feather),
    "json lines": EXPECTED_FRAME.to_json(orient="records", lines=True, date_format="iso"),
    "json lines with unix time": EXPECTED_FRAME.assign(
        day=EXPECTED_FRAME["day"].astype(int) // 1000
    ).to_json(orient="records", lines=True),
    "arff": ARFF_TEXT,
    "compressed arff": gzip.compress(ARFF_TEXT.encode("utf-8-sig")),
    "serial dates": EXPECTED_FRAME.assign(day=[45306, 45325, 45379, 45386]).to_csv(index=False),
    "compact dates": format_csv(date_format="%Y%m%d"),
    "header of two rows": "Money,,When,,churn\n" + CLEAN_CSV.replace("churn", ""),
    "workbook": build_workbook(data=SHEET_ROWS),
    "zipped workbook": build_zip({"t.xlsx": build_workbook(data=SHEET_ROWS)}),
    "workbook with a title": build_workbook(
        data=[["Report"], [], *SHEET_ROWS[:3], [], *SHEET_ROWS[3:]]
    ),
    "workbook with a cover": build_workbook(cover=[["About this export"]], data=SHEET_ROWS),
    "title": "Customers, by region\n\n" + CLEAN_CSV,
    "export details": "Exported,2024-05-01,,,\nTarget,churn,,,\n,,,,\n" + CLEAN_CSV,
    "group names": "Money,,When,,\n" + CLEAN_CSV,
    "units": CLEAN_CSV.replace("\n", "\nEUR,,,,\n", 1),
    "sep line": "sep=;\n" + format_csv(sep=";"),
    "empty rows": CLEAN_CSV.replace("yes\n", "yes\n\n   \n,,,,\n") + "\n\n",
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN_CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator in the header": CLEAN_CSV.replace("\n", ",\n", 1),
    "saved index": format_csv(index=True),
    "index saved twice": EXPECTED_FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "spaces after separators": CLEAN_CSV.replace(",", ", ").replace("Smith,  J", "Smith, J"),
    "spaces around names": CLEAN_CSV.replace("region", " region ").replace("churn", "churn "),
    "persian digits": CLEAN_CSV.translate(str.maketrans("0123456789.", "۰۱۲۳۴۵۶۷۸۹٫")),
    "arabic digits": CLEAN_CSV.translate(str.maketrans("0123456789", "٠١٢٣٤٥٦٧٨٩")),
}
