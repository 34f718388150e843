"""Did a fit run long enough, would another run say the same, and which variant is better?"""

from ppl_models.diagnostics.diagnosing import diagnose
from ppl_models.diagnostics.diagnosis import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
