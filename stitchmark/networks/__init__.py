"""The networks that the four parts share."""
