"""Human motion on the 14 joints: captured, replayed, scripted and generated.

Simulated people chain these. They also do what resembles a fall, such as sitting down hard, lying
down and stumbling. Captured motion is model-labelled, by `annotation`.
"""
