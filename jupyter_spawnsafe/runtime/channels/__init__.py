"""What is sent once workers run, and what is saved: tasks, results, queue items and files."""
