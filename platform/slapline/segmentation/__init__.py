"""From a slap's pixels to labelled fingers: scale, detect, label, check, crop."""
