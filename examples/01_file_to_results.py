"""From a file to results: read frames, step the pipeline, and look at what comes out.

    milliflow simulate walk.npz --motions walk squat
    python examples/01_file_to_results.py walk.npz vayyar

The second argument is the model: `ti`, `vayyar` or a bundle's folder.
"""

import sys

import numpy as np

import milliflow


def show(result: milliflow.Result) -> None:
    for person in result.people:
        # Per-point arrays have a row for each of `result.points`. Absent flow is NaN.
        flow = result.flow[result.person == person.id]
        known = flow[np.isfinite(flow[:, 0])]
        motion = f"{100 * np.linalg.norm(known, axis=1).mean():.1f} cm" if len(known) else "none"
        x, y, _ = person.position
        print(
            f"{result.time_s:6.2f} s  person {person.id} at ({x:.1f}, {y:.1f}) m: "
            f"{person.activity}, {len(flow)} points, mean flow {motion}"
        )


if len(sys.argv) != 3:
    sys.exit(__doc__)
source, model = sys.argv[1:]
with milliflow.Pipeline.load(model) as pipeline:
    for frame in milliflow.read(source):
        # Flow needs the next frame, so a step returns the result of the frame before, or None.
        if result := pipeline.step(frame):
            show(result)
    if result := pipeline.flush():
        show(result)
    print(f"{pipeline.counts.frames} frames gave {pipeline.counts.results} results")
