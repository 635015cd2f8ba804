"""WSQ, the FBI's wavelet codec for fingerprints (IAFIS-IC-0110)."""
