"""Did a fit run long enough, would another run say the same, and which variant is better?"""

from ppl_models.diagnostics.diagnosing import diagnose
from ppl_models.diagnostics.diagnosis import Diagnosis
from ppl_models.diagnostics.statuses import Outcome, Quote

__all__ = ["Diagnosis", "Outcome", "Quote", "diagnose"]
