"""Driving datasets: LiDAR scans with poses and tracked boxes."""
