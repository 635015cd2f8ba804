"""What CRFSEG and CFSEG share: both are R-CNNs on Detectron2, one with rotated boxes and one with masks."""
