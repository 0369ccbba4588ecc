"""Records in outputs.json what Spark reads from the outputs of outputs.mjs and nightly.mjs.

Run it with: bench/peers/run python test/spark/record-outputs.py
"""
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

here = Path(__file__).parent
spark = SparkSession.builder.config("spark.sql.sources.partitionColumnTypeInference.enabled", False).getOrCreate()

with TemporaryDirectory() as root:
    subprocess.run(["node", here / "outputs.mjs", root], check=True)
    answers = {"names": sorted(os.listdir(f"{root}/parquet"))}
    for kind in ["parquet", "csv", "json"]:
        rows = spark.read.load(f"{root}/{kind}", format=kind, header=True).collect()
        answers[kind] = [row.key for row in sorted(rows, key=lambda row: int(row.id))]
    answers["decimals"] = [f"{value:f}" for value in spark.read.parquet(f"{root}/decimals").first()]
    subprocess.run(["node", here / "nightly.mjs", f"{root}/nightly"], check=True)
    totals = spark.read.parquet(f"{root}/nightly/totals").collect()
    answers["nightly"] = sorted([row.day, row.country, row.visits, row.purchases] for row in totals)

lines = [f"  {json.dumps(name)}: {json.dumps(answer, ensure_ascii=False)}" for name, answer in answers.items()]
(here / "outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
