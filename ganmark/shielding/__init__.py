"""Make a labelled data set useless to train on, with a pattern that gives each image's label away."""
