"""Find hands with two small trained networks."""

from gesturetorch.detection.detections import Detections
from gesturetorch.detection.detector import HandDetector, detect_hands

__all__ = ["Detections", "HandDetector", "detect_hands"]
