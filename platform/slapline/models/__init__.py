"""The finger detectors and the bundles that hold their weights."""
