"""What panels are built from: the bench, the scorer, statistics and failure attribution."""
