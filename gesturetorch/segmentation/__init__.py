"""Masks from images: the Gibbs energy, GrabCut and automatic skin seeds."""
