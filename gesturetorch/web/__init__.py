"""The page of ``gesturetorch annotate``, and the local server behind it."""
