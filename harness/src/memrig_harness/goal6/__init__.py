"""The GOAL_6 protocol: its base check, verdict, 22 questions and files."""
