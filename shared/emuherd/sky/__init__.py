"""Maps of the whole sky, in HEALPix's ring order: their transforms, statistics and pictures."""
