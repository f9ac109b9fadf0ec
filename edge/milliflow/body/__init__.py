"""What one person's body is doing: skeleton, activity, speed and repetitions."""
