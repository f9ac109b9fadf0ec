"""Human motion on the 14 joints: captured, replayed, scripted and generated."""
