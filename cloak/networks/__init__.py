"""The networks that only the cloak uses. They are written in Keras's own operations, for any backend."""
