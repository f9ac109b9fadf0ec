"""Stored results as pandas tables: a row for each person in each frame, and one for each point.

    pip install pandas
    milliflow run walk.npz --out walk.jsonl
    python examples/03_results_into_pandas.py walk.jsonl

For visits, activities and events, `milliflow report` writes CSV files that `pd.read_csv` opens.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

if len(sys.argv) != 2:
    sys.exit(__doc__)
with Path(sys.argv[1]).open(encoding="utf-8") as file:
    results = [json.loads(line) for line in file]

# Nested keys become columns such as `joints.head` and `part_speed_mps.torso`.
people = pd.json_normalize(results, record_path="people", meta=["time_s", "dt_s"])
if people.empty:
    sys.exit("Nobody was seen")
print("Seconds of each activity, by person:")
print(people.astype({"dt_s": float}).groupby(["id", "activity"]).dt_s.sum().round(1).to_string())

per_point = ["points", "flow", "part", "person"]
points = pd.DataFrame(results)[["time_s", "dt_s", *per_point]].explode(per_point)
points = points.dropna(subset="flow")  # Points of nobody, and the last frame's, have none.
points["speed_mps"] = points.flow.map(np.linalg.norm) / points.dt_s
print("\nMean speed of each body part, in m/s:")
print(points.groupby("part").speed_mps.mean().round(2).to_string())
