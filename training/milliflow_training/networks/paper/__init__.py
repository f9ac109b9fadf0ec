"""milliFlow as published (sections 3.4, B.4 and B.5), rearranged for speed.

Where the paper is silent, we chose as follows:

- A ball holds its nearest points, so the order of points changes nothing.
- Gradients pass straight through the clamp.
- Inputs and flow are scaled by constants, which speeds up learning.
- Clips may start on any frame.
- Points come from the tracker, unless the recipe sets `whole_scene`.
"""
