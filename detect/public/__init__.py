"""A detector that can be published: a ResNet-18 that knows only the mark's public layer."""
