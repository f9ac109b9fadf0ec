"""Datasets, labels, simulation, networks, training, evaluation and export.

`datasets`, `motion` and `simulator` make the data for `networks`, `detector`, `train`,
`evaluation`, `export` and `teach`. `label_free`, `lidar` and `subtle` implement the LiDAR papers.
Each model has a recipe in `training/recipes`.
"""
