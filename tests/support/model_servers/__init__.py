"""Model servers for tests. All of them listen on 127.0.0.1 only."""
