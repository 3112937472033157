"""What `mark`, `detect`, `cloak` and `protect` do to one file. Each imports its part only when it runs."""
