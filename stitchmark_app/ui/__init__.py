"""`stitchmark ui`: a page on this machine for people who do not use a terminal."""
